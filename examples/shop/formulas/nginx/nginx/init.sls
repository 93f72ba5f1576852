#jinja2: {"trim_blocks": false, "lstrip_blocks": false}
{%- from 'nginx/map.jinja' import nginx %}

nginx-package:
  pkg.installed:
    - name: {{ nginx.package | yaml_dquote }}

nginx-page:
{%- if nginx.sites %}
  file.absent:
    - name: /var/www/localsalt/index.html
{%- else %}
  file.managed:
    - name: /var/www/localsalt/index.html
    - source: salt://nginx/files/index.html.jinja
    - template: jinja
    - mode: '0644'
    - makedirs: true
    - dir_mode: '0755'
{%- endif %}

# One file holds every site, so that nginx tests them together and one that leaves the pillar goes.
nginx-config:
  file.managed:
    - name: /etc/nginx/nginx.conf
    - source: salt://nginx/files/nginx.conf.jinja
    - template: jinja
    - user: root
    - group: root
    - mode: '0640'
    - check_cmd: /usr/sbin/nginx -t -q -c
    - tmp_dir: /etc/nginx  # where relative includes are looked for
    - require:
      - pkg: nginx-package

nginx-service:
  service.running:
    - name: nginx
    - enable: true
    - reload: true
    - watch:
      - file: nginx-config
