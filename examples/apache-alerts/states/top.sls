base:
  '*':
    - apache
    - apache.check  # leave this out if the beacon watches Apache
