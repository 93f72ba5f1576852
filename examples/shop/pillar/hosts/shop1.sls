network:
  interfaces:
    eth0:
      ipaddr: 192.0.2.10/24
      gateway: 192.0.2.1
      dns: [192.0.2.1]
