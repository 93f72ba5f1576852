base:
  '*':
    - site
    - secrets  # run.py writes this one, encrypted for a new key
