# A commit after which one of these fails is rolled back.
health:
  - {tcp: 22}
  - {container: till}
  - {cmd: 'curl -fsS --noproxy "*" --cacert /etc/shop/tls.crt https://127.0.0.1/', within: 30s}

windows:
  night: {from: '02:00', to: '05:00'}

# One shop takes a commit at once, and the others at night, if it is healthy there.
rollout:
  - {match: shop1}
  - {percent: 100, after: 2h, window: night}

reboot: {when: required, window: night}
