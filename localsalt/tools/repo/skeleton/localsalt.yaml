# What this repository says about itself. Each commit is judged by its own copy.

# Checks that run after the states. A new commit that fails one is rolled back.
# health:
#   - {cmd: test -e /run/app.ok}
#   - {http: 'http://localhost/', match: 'G@roles:web', within: 30s}

# Waves of hosts, and how long each waits before it takes a new commit.
# rollout:
#   - {match: 'G@roles:canary'}
#   - {percent: 10, after: 30m}
#   - {percent: 100, after: 2h}

# States from other repositories, each pinned to a commit. `localsalt formula add URL` writes an
# entry, and `localsalt formula update` moves it. `localsalt formula list` shows the formulas that
# come with localsalt, which need no entry.
formulas:
