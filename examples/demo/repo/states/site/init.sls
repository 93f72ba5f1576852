{% set folder = grains['demo_folder'] %}

{{ folder }}:
  file.directory: []

{{ folder }}/index.html:
  file.managed:
    - source: salt://{{ tpldir }}/files/index.html.jinja
    - template: jinja
    - require:
      - file: {{ folder }}

{{ folder }}/database.json:
  file.serialize:
    - serializer: json
    - mode: 600
    - dataset:
        user: site
        password: {{ pillar['database_password'] | json }}
    - require:
      - file: {{ folder }}

count-the-page:
  cmd.run:
    - name: wc -c index.html >index.size
    - cwd: {{ folder }}
    - onchanges:
      - file: {{ folder }}/index.html
