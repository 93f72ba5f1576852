base:
  '*': [shop]
  shop1: [hosts.shop1]
