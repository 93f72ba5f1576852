#jinja2: {"trim_blocks": false, "lstrip_blocks": false}
{%- from 'wireguard/map.jinja' import interfaces %}

wireguard-package:
  pkg.installed:
    - pkgs: [wireguard-tools, {{ 'iproute' if grains['os_family'] == 'RedHat' else 'iproute2' }}]

wireguard-check:
  file.managed:
    - name: /usr/local/sbin/localsalt-wireguard-check
    - source: salt://wireguard/files/check.sh
    - user: root
    - group: root
    - mode: '0755'

{%- for name, interface in interfaces | dictsort %}

wireguard-config-{{ name }}:
  file.managed:
    - name: /etc/wireguard/{{ name }}.conf
    - source: salt://wireguard/files/interface.conf.jinja
    - template: jinja
    - context: {interface: {{ name | yaml_dquote }}}
    - user: root
    - group: root
    - mode: '0600'
    - show_changes: false
    - check_cmd: /usr/local/sbin/localsalt-wireguard-check
    - tmp_dir: /etc/wireguard
    - require:
      - pkg: wireguard-package
      - file: wireguard-check
{%- endfor %}

{#- A tunnel may be the only way in, so a pillar that is empty by mistake removes none. #}
{%- if interfaces %}
  {%- set gone = "grep -ls '^# Managed by the wireguard formula' /etc/wireguard/*.conf | grep -vxF" %}
  {%- set gone = gone ~ ' -e /etc/wireguard/' ~ interfaces | sort | join('.conf -e /etc/wireguard/') ~ '.conf' %}

# Before the others start: one that was renamed still holds its port and routes.
wireguard-remove-those-that-left:
  cmd.run:
    - name: >-
        for file in $({{ gone }}); do
        systemctl disable --now "wg-quick@$(basename "$file" .conf)" && rm -v "$file" || exit 1;
        done
    - onlyif: {{ gone | yaml_dquote }}
    - shell: /bin/sh
    - require:
  {%- for name in interfaces | sort %}
      - file: wireguard-config-{{ name }}
  {%- endfor %}
{%- endif %}

{%- for name, interface in interfaces | dictsort %}

wireguard-service-{{ name }}:
  {%- if interface.get('enabled', true) %}
  service.running:
    - name: wg-quick@{{ name }}
    - enable: true
    - watch:
      - file: wireguard-config-{{ name }}
  {%- else %}
  service.dead:
    - name: wg-quick@{{ name }}
    - enable: false
  {%- endif %}
{%- endfor %}
