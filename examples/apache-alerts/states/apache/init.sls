apache2:
  pkg.installed: []
  service.running:
    - enable: true
    - require:
        - pkg: apache2
