#jinja2: {"trim_blocks": false, "lstrip_blocks": false}
{%- from 'network/map.jinja' import interfaces, hostname, listed %}

{%- if hostname %}

network-hostname:
  network.system:
    - hostname: {{ hostname | yaml_dquote }}
    - apply_hostname: true
    - retain_settings: true
{%- endif %}

{%- for name, link in interfaces | dictsort %}

network-link-{{ name }}:
  network.managed:
    - name: {{ name | yaml_dquote }}
  {%- for key, value in link | dictsort if key != 'routes' %}
    - {{ key }}: {{ value | json }}
  {%- endfor %}
  {#- First come a VLAN's parent, the ports that have to be made, and those that name this link. #}
  {%- set parent = link.get('vlan_raw_device', name.rpartition('.')[0]) if link.get('type') == 'vlan' else '' %}
  {%- set ports = listed(link.get('ports', link.get('slaves', []))).split() %}
  {%- for other, below in interfaces | dictsort if other != name and (
        other == parent
        or name in (below.get('master'), below.get('bridge'))
        or (other in ports and below.get('type') in ('vlan', 'bond'))) %}
    {%- if loop.first %}
    - require:
    {%- endif %}
      - network: network-link-{{ other }}
  {%- endfor %}
{%- endfor %}

{#- A link with no routes gets this too, so that those which leave the pillar are taken away. #}
{%- for name, link in interfaces | dictsort if name != 'lo' %}

network-routes-{{ name }}:
  network.routes:
    - name: {{ name | yaml_dquote }}
    - routes: {{ link.get('routes', []) | json }}
    - require_reboot: {{ link.get('noifupdown', false) | json }}
    - require:
      - network: network-link-{{ name }}
{%- endfor %}
