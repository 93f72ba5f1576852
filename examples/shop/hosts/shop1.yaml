grains:
  os: Debian
  osrelease: '12'
