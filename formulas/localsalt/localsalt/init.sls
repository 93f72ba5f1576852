#jinja2: {"trim_blocks": false, "lstrip_blocks": false}
{%- from 'localsalt/map.jinja' import localsalt, package %}
{%- set drop_in = localsalt.config_dir ~ '/minion.d/zz-formula.conf' %}

{%- if localsalt.settings or localsalt.minion %}
localsalt-check:
  file.managed:
    - name: /usr/local/sbin/localsalt-config-check
    - source: salt://localsalt/files/check.sh
    - user: root
    - group: root
    - mode: '0755'

# It sorts last, so it overrides what `enroll` wrote. It may hold tokens.
localsalt-config:
  file.managed:
    - name: {{ drop_in }}
    - source: salt://localsalt/files/minion.conf.jinja
    - template: jinja
    - user: root
    - group: root
    - mode: '0600'
    - makedirs: true
    - dir_mode: '0755'
    - show_changes: false
    - check_cmd: /usr/local/sbin/localsalt-config-check {{ localsalt.config_dir }}
    - require:
      - file: localsalt-check
{%- else %}
localsalt-config:
  file.absent:
    - name: {{ drop_in }}
{%- endif %}

# A restart would end the run that asked for it. A host with no agent running is left so.
localsalt-reload:
  cmd.run:
    - name: systemctl reload localsalt
    - onlyif: systemctl show --property=ActiveState localsalt | grep -qx ActiveState=active
    - onchanges:
      - file: localsalt-config

{%- if 'url' in package %}
  {%- set file = '/var/cache/localsalt-formula/localsalt.' ~ ('rpm' if grains['os_family'] == 'RedHat' else 'deb') %}

localsalt-download:
  file.managed:
    - name: {{ file }}
    - source: {{ package.url | yaml_dquote }}
    - source_hash: {{ package.hash | yaml_dquote }}
    - mode: '0644'
    - makedirs: true
    - dir_mode: '0755'
    - show_changes: false
    - keep_source: false

localsalt-package:
  pkg.installed:
    - sources:
      - localsalt: {{ file }}
    - order: last
    - require:
      - file: localsalt-download
{%- elif package %}

localsalt-package:
  {%- if package.version == 'latest' %}
  pkg.latest:
    - name: localsalt
  {%- else %}
  pkg.installed:
    - name: localsalt
    - version: {{ package.version | yaml_dquote }}
  {%- endif %}
    - order: last
{%- endif %}
