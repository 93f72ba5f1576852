firewalld:
  pkg.installed:
    - pkgs: [firewalld, nftables]
  service.running:
    - enable: true
    - require:
      - pkg: firewalld

public:
  firewalld.present:
    - ports: [80/tcp, 443/tcp]
    - require:
      - service: firewalld
