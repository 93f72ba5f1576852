#jinja2: {"trim_blocks": false, "lstrip_blocks": false}
{%- from 'unattended-upgrades/map.jinja' import upgrades %}

{%- if grains['os_family'] == 'RedHat' %}
unattended-upgrades-unsupported:
  test.fail_without_changes:
    - name: unattended-upgrades needs apt; use dnf-automatic on this host
{%- else %}
unattended-upgrades-package:
  pkg.installed:
    - name: unattended-upgrades

# One file that does not parse would stop all of apt.
unattended-upgrades-config:
  file.managed:
    - name: /etc/apt/apt.conf.d/52localsalt-upgrades
    - source: salt://unattended-upgrades/files/apt.conf.jinja
    - template: jinja
    - user: root
    - group: root
    - mode: '0644'
    - check_cmd: /usr/bin/apt-config dump APT::Periodic -c
    - require:
      - pkg: unattended-upgrades-package

  {%- for timer in ['apt-daily', 'apt-daily-upgrade'] if upgrades.enabled %}

unattended-upgrades-{{ timer }}:
  service.running:
    - name: {{ timer }}.timer
    - enable: true
    - require:
      - file: unattended-upgrades-config
  {%- endfor %}
{%- endif %}
