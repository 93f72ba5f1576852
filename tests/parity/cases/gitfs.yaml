layers-root-mountpoint-and-saltenv:
  files:
    a/srv/main.sls: "first: test.nop\ninclude: [lib.extra]\n"
    b/main.sls: "shadowed: test.nop\n"
    b/extra.sls: "extra-in-{{ saltenv }}: test.nop\n"
  setup: &repositories |
    for name in a b; do
      cd @SITE@/$name; git init -q -b master; git add .
      git -c user.name=Test -c user.email=test@example.test commit -qm First; git branch dev
    done
  config:
    fileserver_backend: [gitfs]
    gitfs_provider: pygit2
    gitfs_remotes:
      - file://@SITE@/a: [root: srv, saltenv: [qa: [ref: dev]]]
      - file://@SITE@/b: [mountpoint: salt://lib, all_saltenvs: master]
  calls: [state.apply main, state.apply main saltenv=qa, state.apply main saltenv=dev]

pillar-with-a-mounted-remote-and-a-dynamic-branch:
  files:
    a/p/top.sls: "{{ saltenv }}: {'*': [own, lib.shared]}\n"
    a/p/own.sls: "own: {{ saltenv }}\n"
    b/shared.sls: "shared: 1\n"
  setup: *repositories
  config:
    git_pillar_provider: pygit2
    ext_pillar:
      - git:
          - __env__ file://@SITE@/a: [root: p]
          - __env__ file://@SITE@/b: [mountpoint: lib]
  calls: [pillar.items unmask=True, pillar.items pillarenv=dev unmask=True]
