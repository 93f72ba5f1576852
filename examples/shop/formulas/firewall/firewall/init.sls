#jinja2: {"trim_blocks": false, "lstrip_blocks": false}
{%- from 'firewall/map.jinja' import firewall %}

{%- if firewall.enabled %}
firewall-package:
  pkg.installed:
    - name: nftables

firewall-loader:
  file.managed:
    - name: /usr/local/sbin/localsalt-firewall
    - source: salt://firewall/files/load.sh
    - user: root
    - group: root
    - mode: '0755'

firewall-rules:
  file.managed:
    - name: /etc/localsalt-firewall.nft
    - source: salt://firewall/files/rules.nft.jinja
    - template: jinja
    - user: root
    - group: root
    - mode: '0600'
    - check_cmd: /usr/local/sbin/localsalt-firewall check
    - require:
      - pkg: firewall-package
      - file: firewall-loader

firewall-unit:
  file.managed:
    - name: /etc/systemd/system/localsalt-firewall.service
    - source: salt://firewall/files/localsalt-firewall.service
    - user: root
    - group: root
    - mode: '0644'

firewall-service:
  service.running:
    - name: localsalt-firewall
    - enable: true
    - reload: true
    - watch:
      - file: firewall-rules
      - file: firewall-loader
      - file: firewall-unit

# A later state, or somebody at the host, may have moved sshd since the rules were loaded.
firewall-follows-sshd:
  cmd.run:
    - name: systemctl reload localsalt-firewall
    - unless: /usr/local/sbin/localsalt-firewall current
    - order: last
    - require:
      - service: firewall-service
{%- else %}
firewall-service:
  service.dead:
    - name: localsalt-firewall
    - enable: false
{%- endif %}
