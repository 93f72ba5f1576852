{# The beacon also tells when Apache is up. The script speaks only when it is down. #}
{% if not data.get('apache2', {}).get('running') %}
tell the team:
  local.slack.post_message:
    - tgt: {{ data['id'] }}
    - args:
        - channel: '#alerts'
        - from_name: localsalt
        - message: Apache is down on {{ data['id'] }}; starting it ({{ tag }})

start apache:
  local.state.apply:
    - tgt: {{ data['id'] }}
    - args:
        - mods: apache
{% endif %}
