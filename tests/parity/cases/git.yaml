# The clones are outside @WORK@, since .git differs in its times; calls read what they hold.
clones:
  files: &tools
    g: |
      export GIT_AUTHOR_DATE=2020-01-01T00:00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00:00Z
      export GIT_CONFIG_GLOBAL=/dev/null
      g() { git -c user.name=T -c user.email=t@example.test "$@" >/dev/null 2>&1; }
      put() { echo "$2" >"$1"; g add "$1"; g commit -m "$2"; }
      g init -b main @SITE@/up; cd @SITE@/up
      put a one; g tag v1; put a two; g tag -m v2 v2
      g checkout -b dev; put b dev; g checkout main; put a three
      clone() { g clone @SITE@/up @SITE@/$1; }
    show: |
      for repo in @SITE@/c*; do
        cd $repo; echo $repo; git for-each-ref; git config --local -l | sort
        test ! -d .git || { git status -sb; cat a; }
      done 2>&1
  setup: . ../g; mkdir ../c6; touch ../c6/x
  calls: &calls
    - state.apply main test=True
    - state.apply main
    - state.apply main
    - cmd.run 'sh @SITE@/show'
  sls: |
    {% for more in ["", "rev: dev", "rev: dev, branch: dev", "rev: v2", "rev: v1, branch: old",
                    "force_clone: True", "remote: up, rev: main"] %}
    c{{ loop.index }}:
      git.latest: [name: "@SITE@/up", target: "@SITE@/c{{ loop.index }}", {{ more }}]
    {% endfor %}
    shallow:
      git.latest: [name: "file://@SITE@/up", target: "@SITE@/shallow", depth: 1, rev: v1, branch: b,
                   creates: "@SITE@/shallow"]
    mirror:
      git.latest: [name: "@SITE@/up", target: "@SITE@/mirror", mirror: True]
    missing:
      git.latest: [name: "@SITE@/up", target: "@SITE@/none", rev: nope]
    occupied:
      git.latest: [name: "@SITE@/up", target: "@SITE@/states"]
updates:
  files: *tools
  setup: |
    . ../g; for n in 1 2 3 4 5 6 7 8; do clone c$n; done; put a four
    echo dirty | tee ../c2/a ../c3/a >../c4/a
    for n in 5 6; do cd ../c$n; put c local; done
  calls: *calls
  sls: |
    {% for more in ["rev: main", "", "force_reset: True", "force_reset: remote-changes", "force_reset: True",
                    "rev: dev, branch: dev", "update_head: False", "rev: v1, force_reset: True"] %}
    c{{ loop.index }}:
      git.latest: [name: "@SITE@/up", target: "@SITE@/c{{ loop.index }}", {{ more }}]
    {% endfor %}
local changes and commits:
  files: *tools
  setup: |
    . ../g; for n in 1 2 3 4 5; do clone c$n; done
    echo dirty | tee ../c1/a ../c2/a >../c3/a
    cd ../c4; put c local; cd ../c5; g tag mine
  calls: *calls
  sls: |
    {% for more in ["", "force_reset: True", "force_reset: remote-changes", "", ""] %}
    c{{ loop.index }}:
      git.latest: [name: "@SITE@/up", target: "@SITE@/c{{ loop.index }}", {{ more }}]
    {% endfor %}
rewritten history:
  files: *tools
  setup: . ../g; clone c1; clone c2; clone c3; g reset --hard HEAD~; put a other
  calls: [state.apply main, cmd.run 'sh @SITE@/show']
  sls: |
    {% for more in ["", "force_fetch: True", "force_fetch: True, force_reset: True"] %}
    c{{ loop.index }}:
      git.latest: [name: "@SITE@/up", target: "@SITE@/c{{ loop.index }}", {{ more }}]
    {% endfor %}
cloned and present:
  files: *tools
  setup: . ../g; clone c3; mkdir ../full; touch ../full/x
  calls: *calls
  sls: |
    c1:
      git.cloned: [name: "@SITE@/up", target: "@SITE@/c1"]
    c2:
      git.cloned: [name: "@SITE@/up", target: "@SITE@/c2", branch: dev]
    c3:
      git.cloned: [name: "@SITE@/up", target: "@SITE@/c3", branch: dev]
    "@SITE@/c4":
      git.present: [shared: group]
    "@SITE@/full":
      git.present: [force: True, bare: False]
    "@SITE@/states": git.present
detached:
  files: *tools
  setup: . ../g; clone c3
  calls: [state.apply main test=True, state.apply main, state.apply main, cmd.run 'sh @SITE@/show']
  sls: |
    c1:
      git.detached: [name: "@SITE@/up", target: "@SITE@/c1", rev: dev]
    c2:
      git.detached: [name: "@SITE@/up", target: "@SITE@/c2", rev: v1]
    c3:
      git.detached: [name: "@SITE@/up", target: "@SITE@/c3", rev: v1, fetch_remote: False]
settings:
  files: *tools
  setup: . ../g; clone c1; cd ../c1; for v in a b ab; do g config --add x.many $v; g config --add x.all $v; done
  calls: *calls
  sls: |
    user.name:
      git.config_set: [value: Some One, repo: "@SITE@/c1"]
    x.list:
      git.config_set: [multivar: [1, two], repo: "@SITE@/c1"]
    x.many:
      git.config_unset: [value_regex: ^a, all: True, repo: "@SITE@/c1"]
    x.all:
      git.config_unset: [repo: "@SITE@/c1"]
functions:
  files: *tools
  setup: . ../g; clone c1; put a four; g tag v4; echo x | tee ../c1/a >../c1/new
  calls:
    - git.current_branch @SITE@/c1
    - git.revision @SITE@/c1 short=True
    - git.describe @SITE@/c1
    - git.status @SITE@/c1
    - git.diff @SITE@/c1
    - git.list_tags @SITE@/c1
    - git.list_branches @SITE@/c1
    - git.remotes @SITE@/c1
    - git.remote_refs @SITE@/up tags=True
    - git.ls_remote @SITE@/c1 ref=dev
    - git.fetch @SITE@/c1
    - git.merge_base @SITE@/c1 refs=v1,main is_ancestor=True
    - git.discard_local_changes @SITE@/c1
    - git.checkout @SITE@/c1 dev
    - git.add @SITE@/c1 new
    - git.branch @SITE@/c1 topic
    - git.symbolic_ref @SITE@/c1 HEAD
    - git.config_set a.b c cwd=@SITE@/c1
    - git.config_get a.b cwd=@SITE@/c1
    - git.clone @SITE@/c2 @SITE@/up opts='--branch dev'
    - git.remote_set @SITE@/c2 /elsewhere remote=other
    - git.is_worktree @SITE@/c2
    - cmd.run 'sh @SITE@/show'
