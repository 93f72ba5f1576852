chrony:
  pkg.installed: []
