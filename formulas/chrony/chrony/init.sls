#jinja2: {"trim_blocks": false, "lstrip_blocks": false}
{%- from 'chrony/map.jinja' import redhat %}
{%- set folder = '/etc' if redhat else '/etc/chrony' %}

chrony-package:
  pkg.installed:
    - name: chrony

chrony-config:
  file.managed:
    - name: {{ folder }}/chrony.conf
    - source: salt://chrony/files/chrony.conf.jinja
    - template: jinja
    - user: root
    - group: root
    - mode: '0644'
    - check_cmd: /usr/sbin/chronyd -p -f
    - tmp_dir: {{ folder }}  # AppArmor keeps chronyd out of /tmp
    - require:
      - pkg: chrony-package

chrony-service:
  service.running:
    - name: {{ 'chronyd' if redhat else 'chrony' }}
    - enable: true
    - watch:
      - file: chrony-config
