#jinja2: {"trim_blocks": false, "lstrip_blocks": false}
{%- from 'users/map.jinja' import present, absent, groups %}
{%- set record = '/etc/localsalt-users' %}

{%- for group in groups | unique | sort %}
users-group-{{ group }}:
  group.present:
    - name: {{ group | yaml_dquote }}
{% endfor %}

{%- for name, user in present | dictsort %}
users-user-{{ name }}:
  user.present:
    - name: {{ name | yaml_dquote }}
    - expire: -1  # lets in again one who had left the pillar
  {%- for key in ['fullname', 'home', 'shell', 'password'] if key in user %}
    - {{ key }}: {{ user[key] | string | yaml_dquote }}
  {%- endfor %}
  {%- for key in ['uid', 'system'] if key in user %}
    - {{ key }}: {{ user[key] | yaml_encode }}
  {%- endfor %}
  {%- if name in groups %}
    - gid: {{ name | yaml_dquote }}
  {%- endif %}
    - groups: {{ user.get('groups', []) | json }}
    - remove_groups: {{ 'groups' in user }}
  {%- for group in groups | unique | sort if group == name or group in user.get('groups', []) %}
    {%- if loop.first %}
    - require:
    {%- endif %}
      - group: users-group-{{ group }}
  {%- endfor %}
{% if 'ssh_keys' in user %}
users-keys-{{ name }}:
  ssh_auth.manage:
    - user: {{ name | yaml_dquote }}
    - ssh_keys: [{% for key in user.ssh_keys %}{{ key | trim | yaml_dquote }}, {% endfor %}]
    - require:
      - user: users-user-{{ name }}
{% endif %}
{%- endfor %}

{#- Access is taken away only once those who stay have theirs. #}
{%- macro after_those_who_stay() %}
  {%- for name, user in present | dictsort %}
      - user: users-user-{{ name }}
    {%- if 'ssh_keys' in user %}
      - ssh_auth: users-keys-{{ name }}
    {%- endif %}
  {%- endfor %}
{%- endmacro %}

{#- A pillar that is empty by mistake must not lock everybody out. #}
{%- if present or absent %}
  {%- set sudo = present.values() | selectattr('sudo', 'defined') | selectattr('sudo') | list %}
  {%- if sudo %}
users-sudo:
  pkg.installed:
    - name: sudo
  {%- endif %}

users-sudoers:
  {%- if sudo %}
  file.managed:
    - name: /etc/sudoers.d/localsalt-users
    - source: salt://users/files/sudoers.jinja
    - template: jinja
    - user: root
    - group: root
    - mode: '0440'
    - check_cmd: /usr/sbin/visudo -c -f
    - require:
      - pkg: users-sudo
      {{- after_those_who_stay() }}
  {%- else %}
  file.absent:
    - name: /etc/sudoers.d/localsalt-users
  {%- endif %}
{%- endif %}

{%- for name, user in absent | dictsort %}

users-absent-{{ name }}:
  user.absent:
    - name: {{ name | yaml_dquote }}
    - purge: {{ user.get('purge', false) }}
    - require:
      - file: users-sudoers
      {{- after_those_who_stay() }}
{%- endfor %}

{%- set can_log_in = [] %}
{%- for user in present.values() if user.get('ssh_keys') or user.get('password') %}
  {%- do can_log_in.append(user) %}
{%- endfor %}
{%- if can_log_in %}
  {%- set gone = "grep -svxF -e root -e '' -e " ~ present | sort | join(' -e ') ~ ' ' ~ record %}

# An expired account keeps its files, and lets nobody in by key or by password.
users-expire-those-who-left:
  cmd.run:
    - name: >-
        for name in $({{ gone }}); do
        if getent passwd "$name" >/dev/null; then chage -E 1 "$name" && echo "$name" || exit 1; fi;
        done
    - onlyif: {{ gone | yaml_dquote }}
    - shell: /bin/sh
    - require:
      - file: users-sudoers
      {{- after_those_who_stay() }}

users-record:
  file.managed:
    - name: {{ record }}
    - contents: {{ present | sort | json }}
    - user: root
    - group: root
    - mode: '0644'
    - require:
      - cmd: users-expire-those-who-left
{%- endif %}
