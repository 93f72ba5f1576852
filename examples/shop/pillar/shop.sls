users:
  alice:
    shell: /bin/bash
    sudo: nopasswd
    ssh_keys:  # put your own here: its holder is root on every host
      - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFxb/CGEQPDqpHvq0q3so2l8+m9uj+ain+LBaRU43zGq alice@laptop

openssh:
  options:
    PasswordAuthentication: false
    KbdInteractiveAuthentication: false
    PermitRootLogin: false

firewall:
  allow:  # SSH is always open
    web: {tcp: [80, 443]}

containers:
  containers:
    till:
      image: registry.example.org/shop/till:1.0
      # On loopback only: the firewall does not filter what Docker publishes.
      port_bindings: ['127.0.0.1:8080:80']
      log_opt: {max-size: 10m}

nginx:
  sites:
    shop:
      default: true
      proxy: http://127.0.0.1:8080
      tls: {certificate: /etc/shop/tls.crt, key: /etc/shop/tls.key}
