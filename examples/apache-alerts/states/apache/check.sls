cron:
  pkg.installed: []
  service.running:
    - require:
        - pkg: cron

/usr/local/sbin/check-apache:
  file.managed:
    - source: salt://apache/files/check-apache
    - mode: '0755'
  cron.present:
    - identifier: check-apache
    - require:
        - pkg: cron
        - file: /usr/local/sbin/check-apache
