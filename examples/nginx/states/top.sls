base:
  'G@os_family:Debian and G@env:production':
    - nginx
    - firewall
