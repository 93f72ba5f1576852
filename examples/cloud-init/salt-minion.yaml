#cloud-config
# Makes a new Debian machine a minion of a Salt master, with cloud-init's own salt_minion module.
# For a host that follows Git, use `localsalt user-data`. See docs/provisioning.md.
write_files:
  - path: /etc/apt/keyrings/localsalt.asc
    content: |
      YOUR REPOSITORY'S KEY
  - path: /etc/apt/sources.list.d/localsalt.list
    content: |
      deb [signed-by=/etc/apt/keyrings/localsalt.asc] https://example.org/localsalt/deb ./

salt_minion:
  # Newer versions of cloud-init do not find a package by a name that it only provides.
  pkg_name: localsalt
  conf:
    id: web1
    master: salt.example.org
  grains:
    roles: [web]
  # From `salt-key --gen-keys=web1`. Leave both out, and the host makes its own key.
  public_key: |
    WEB1.PUB
  private_key: |
    WEB1.PEM
