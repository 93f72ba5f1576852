# People get their keys before passwords are turned off, and the address comes before the first pull.
base:
  '*': [users, openssh, firewall, network, containers, certificate, nginx]
