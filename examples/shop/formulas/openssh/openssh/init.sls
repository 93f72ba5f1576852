#jinja2: {"trim_blocks": false, "lstrip_blocks": false}
{%- from 'openssh/map.jinja' import openssh %}
{%- set unit = 'sshd' if grains['os_family'] == 'RedHat' else 'ssh' %}
{#- Asked during the run, since installing the package may enable the socket. #}
{%- set by_socket = 'test -d /run/systemd/system && (systemctl -q is-active UNIT || systemctl -q is-enabled UNIT)'
  | replace('UNIT', unit ~ '.socket') %}

openssh-package:
  pkg.installed:
    - name: openssh-server

# The clone of an image has none.
openssh-host-keys:
  cmd.run:
    - name: ssh-keygen -A
    - creates: /etc/ssh/ssh_host_ed25519_key
    - require:
      - pkg: openssh-package

openssh-check:
  file.managed:
    - name: /usr/local/sbin/localsalt-sshd-check
    - source: salt://openssh/files/check.sh
    - user: root
    - group: root
    - mode: '0755'

# sshd keeps the first value that it reads, so this sorts before the files of cloud-init and others.
openssh-config:
  file.managed:
    - name: /etc/ssh/sshd_config.d/00-localsalt.conf
    - source: salt://openssh/files/sshd.conf.jinja
    - template: jinja
    - user: root
    - group: root
    - mode: '0600'
    - makedirs: true
    - check_cmd: /usr/local/sbin/localsalt-sshd-check {{ 'key' if openssh.require_key else 'syntax' }}
    - require:
      - cmd: openssh-host-keys
      - file: openssh-check

openssh-include:
  file.prepend:
    - name: /etc/ssh/sshd_config
    - text: Include /etc/ssh/sshd_config.d/*.conf
    - require:
      - file: openssh-config

openssh-service:
  service.running:
    - name: {{ unit }}
    - enable: true
    - reload: true
    - unless: {{ by_socket }}
    - watch:
      - cmd: openssh-host-keys
      - file: openssh-config
      - file: openssh-include

openssh-socket-script:
  file.managed:
    - name: /usr/local/sbin/localsalt-sshd-socket
    - source: salt://openssh/files/socket.sh
    - user: root
    - group: root
    - mode: '0755'

openssh-socket:
  cmd.run:
    - name: /usr/local/sbin/localsalt-sshd-socket apply {{ unit }}
    - onlyif: {{ by_socket }}
    - unless: /usr/local/sbin/localsalt-sshd-socket current {{ unit }}
    - require:
      - file: openssh-include
      - file: openssh-socket-script
