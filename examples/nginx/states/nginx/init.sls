{% from tpldir ~ '/map.jinja' import nginx with context %}

nginx:
  pkg.installed: []
  service.running:
    - enable: true
    - require:
      - pkg: nginx
    - watch:
      - file: nginx-site

nginx-site:
  file.managed:
    - name: {{ nginx.site }}
    - source: salt://{{ tpldir }}/files/site.conf.jinja
    - template: jinja
    - mode: 600
    - require:
      - pkg: nginx

{{ nginx.root }}/index.html:
  file.managed:
    - contents: It works
    - user: {{ nginx.user }}
    - require:
      - file: {{ nginx.root }}

{{ nginx.root }}:
  file.directory:
    - user: {{ nginx.user }}
    - group: {{ nginx.user }}
    - require:
      - pkg: nginx
