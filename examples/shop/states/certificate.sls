# Each host makes its own key, and renews its certificate a month before that ends.
{%- set tls = pillar.nginx.sites.shop.tls %}
{%- set address = pillar.network.interfaces.eth0.ipaddr.partition('/')[0] %}

certificate-key:
  x509.private_key_managed:
    - name: {{ tls.key }}
    - algo: ec
    - makedirs: true
    - dir_mode: '0755'

certificate:
  x509.certificate_managed:
    - name: {{ tls.certificate }}
    - signing_private_key: {{ tls.key }}
    - CN: {{ grains.id }}
    - subjectAltName: ['DNS:{{ grains.id }}', 'IP:{{ address }}', 'IP:127.0.0.1']
    - basicConstraints: critical, CA:false
    - days_valid: 365
    - days_remaining: 30
    - require:
      - x509: certificate-key
    - require_in:
      - file: nginx-config
    - watch_in:
      - service: nginx-service

# The health check in localsalt.yaml asks for the page with it.
curl:
  pkg.installed: []
