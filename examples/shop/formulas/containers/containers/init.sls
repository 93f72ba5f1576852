#jinja2: {"trim_blocks": false, "lstrip_blocks": false}
{%- from 'containers/map.jinja' import containers %}
{%- set engine = [] %}

{#- The pillar's settings as a state's arguments, with `needs` added to what they require. #}
{%- macro arguments(name, settings, needs) %}
    - name: {{ name | yaml_dquote }}
  {%- for key, value in (settings or {}) | dictsort if key not in ['absent', 'compose', 'require'] %}
    - {{ key | yaml_dquote }}: {{ value | tojson }}
  {%- endfor %}
    - require: {{ (needs + (settings or {}).get('require', [])) | tojson }}
{%- endmacro %}

{%- if containers.packages %}
  {%- do engine.append({'pkg': 'containers-packages'}) %}

containers-packages:
  pkg.installed:
    - pkgs: {{ containers.packages | tojson }}
{%- endif %}

{%- if containers.daemon is not none %}

containers-daemon:
  file.serialize:
    - name: /etc/docker/daemon.json
    - dataset: {{ containers.daemon | tojson }}
    - serializer: json
    - makedirs: true
    - user: root
    - group: root
    - mode: '0600'
    - watch_in:
      - service: containers-engine
{%- endif %}

{%- if containers.engine != 'external' %}

containers-engine:
  service.running:
    - name: {{ 'docker' if containers.engine == 'docker' else 'podman.socket' }}
    - enable: true
    - require: {{ engine | tojson }}
  {%- do engine.append({'service': 'containers-engine'}) %}
{%- endif %}

{%- if containers.engine == 'podman' %}

# Podman has no daemon, so at a boot this starts the containers whose restart policy is `always`.
containers-at-boot:
  service.enabled:
    - name: podman-restart
    - require: {{ engine | tojson }}
{%- endif %}

{#- What is to go comes first, since its successor may need its ports. #}
{%- for name, settings in containers.containers | dictsort if settings.get('absent') %}

containers-container-{{ name }}:
  docker_container.absent:
    {{- arguments(name, {'force': true}, engine) }}
{%- endfor %}

{%- for name, settings in containers.projects | dictsort if settings.get('absent') %}

containers-project-{{ name }}:
  dockercompose.down:
    {{- arguments('/etc/compose/' ~ name, {'project': name}, engine) }}

containers-project-file-{{ name }}:
  file.absent:
    - name: /etc/compose/{{ name }}/compose.yaml
{%- endfor %}

{%- set ground = engine | list %}
{%- for name, settings in containers.networks | dictsort %}

containers-network-{{ name }}:
  {%- if (settings or {}).get('absent') %}
  docker_network.absent:
    {{- arguments(name, {}, engine) }}
  {%- else %}
  docker_network.present:
    {{- arguments(name, settings, engine) }}
    {%- do ground.append({'docker_network': 'containers-network-' ~ name}) %}
  {%- endif %}
{%- endfor %}

{%- for name, settings in containers.volumes | dictsort %}
  {%- do ground.append({'docker_volume': 'containers-volume-' ~ name}) %}

containers-volume-{{ name }}:
  docker_volume.present:
    {{- arguments(name, settings, engine) }}
{%- endfor %}

{%- for name, settings in containers.containers | dictsort if not settings.get('absent') %}
  {%- set usual = {} if settings.get('auto_remove') else {'restart_policy': 'always'} %}

containers-container-{{ name }}:
  docker_container.running:
    {{- arguments(name, dict(usual, **settings), ground) }}
{%- endfor %}

{%- for name, settings in containers.projects | dictsort if not settings.get('absent') %}

containers-project-file-{{ name }}:
  file.managed:
    - name: /etc/compose/{{ name }}/compose.yaml
    - contents: {{ (settings.compose if settings.compose is string else settings.compose | tojson(indent=2)) | tojson }}
    - makedirs: true
    - user: root
    - group: root
    - mode: '0600'
    - dir_mode: '0755'
    - show_changes: false

containers-project-{{ name }}:
  dockercompose.up:
    {{- arguments('/etc/compose/' ~ name, dict(settings, project=name), ground + [{'file': 'containers-project-file-' ~ name}]) }}
{%- endfor %}
