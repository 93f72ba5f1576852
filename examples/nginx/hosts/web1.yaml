# What `localsalt check` and `plan` take a host to be. `localsalt profile` prints a real host's.
grains:
  os: Debian
  osrelease: '12'
  env: production
