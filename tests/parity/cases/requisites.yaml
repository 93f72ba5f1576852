require-runs-its-target-first:
  calls: &dry-and-real [state.apply main test=True, state.apply main]
  sls: |
    first: {test.nop: [require: [test: second]]}
    between: test.nop
    second: test.succeed_with_changes

require-fails-down-a-chain:
  calls: *dry-and-real
  sls: |
    a: test.fail_with_changes
    b: {test.succeed_with_changes: [require: [a]]}
    c: {test.succeed_with_changes: [require: [b]]}
    d: test.succeed_with_changes

targets-by-id-name-and-glob:
  calls: &real [state.apply main]
  sls: |
    by-name: {test.nop: [require: [test: other name]]}
    by-bare-name: {test.nop: [require: [other name]]}
    by-id-kind: {test.nop: [require: [id: named]]}
    by-glob: {test.nop: [require: [test: 'pa?t-*']]}
    by-empty: {test.nop: [require: [test: null]]}
    named: {test.nop: [name: other name]}
    part-1: test.nop
    part-2: test.fail_without_changes

sls-targets-cover-what-the-sls-includes:
  calls: *real
  files:
    states/outer.sls: |
      include: [inner]
      outer: {test.nop: [order: last]}
    states/inner.sls: "inner: {test.succeed_with_changes: [order: last]}"
    states/only_includes.sls: "include: [leaf]"
    states/leaf.sls: "leaf: test.fail_without_changes"
  sls: |
    include: [outer, only_includes]
    follows: {test.succeed_with_changes: [onchanges: [sls: outer]]}
    by-glob: {test.nop: [require: [sls: 'inn*']]}
    blocked: {test.nop: [require: [sls: only_includes]]}

any-forms:
  calls: *dry-and-real
  sls: |
    good: test.succeed_without_changes
    changed: test.succeed_with_changes
    bad: test.fail_without_changes
    worse: test.fail_with_changes
    skipped: {test.nop: [onchanges: [good]]}
    one-good: {test.succeed_with_changes: [require_any: [bad, good]]}
    none-good: {test.succeed_with_changes: [require_any: [bad, worse]]}
    only-skipped: {test.succeed_with_changes: [require_any: [bad, skipped]]}
    watch-any: {test.nop: [watch_any: [bad, changed]]}
    watch-any-quiet: {test.nop: [watch_any: [bad, good]]}
    watch-any-failed: {test.nop: [watch_any: [bad, worse]]}
    onchanges-any: {test.succeed_with_changes: [onchanges_any: [bad, changed]]}
    onchanges-any-quiet: {test.succeed_with_changes: [onchanges_any: [worse, good]]}

onfail-forms:
  calls: *dry-and-real
  sls: |
    good: test.succeed_without_changes
    bad: test.fail_without_changes
    worse: test.fail_with_changes
    blocked: {test.nop: [require: [bad]]}
    fires: {test.succeed_with_changes: [onfail: [bad]]}
    stays: {test.succeed_with_changes: [onfail: [good]]}
    one-of-two: {test.succeed_with_changes: [onfail: [good, worse]]}
    any: {test.succeed_with_changes: [onfail_any: [good, bad]]}
    all-unmet: {test.succeed_with_changes: [onfail_all: [good, bad]]}
    all-met: {test.succeed_with_changes: [onfail_all: [worse, bad]]}
    after-blocked: {test.succeed_with_changes: [onfail: [blocked]]}
    blocked-and-good: {test.succeed_with_changes: [onfail: [blocked, good]]}
    also-required: {test.succeed_with_changes: [onfail: [bad], require: [worse]]}

onchanges-forms:
  calls: *dry-and-real
  sls: |
    quiet: test.succeed_without_changes
    changed: test.succeed_with_changes
    failed: test.fail_with_changes
    fires: {test.succeed_with_changes: [onchanges: [quiet, changed]]}
    stays: {test.succeed_with_changes: [onchanges: [quiet]]}
    after-failure: {test.succeed_with_changes: [onchanges: [failed]]}
    chained: {test.succeed_with_changes: [onchanges: [stays]]}
    required-skipped: {test.succeed_with_changes: [require: [stays]]}
    with-onfail: {test.succeed_with_changes: [onchanges: [changed], onfail: [quiet]]}
    with-watch: {test.nop: [onchanges: [quiet], watch: [changed]]}

watch-calls-the-hook-only-if-the-state-was-quiet:
  calls: *dry-and-real
  sls: |
    changed: test.succeed_with_changes
    quiet: test.succeed_without_changes
    failed: test.fail_with_changes
    reacts: {test.nop: [watch: [changed, quiet]]}
    changed-itself: {test.succeed_with_changes: [watch: [changed]]}
    stays: {test.nop: [watch: [quiet]]}
    blocked: {test.nop: [watch: [changed, failed]]}
    guarded: {test.nop: [watch: [changed], unless: 'true']}
    no-hook: {file.absent: [name: '@WORK@/none', watch: [changed]]}

in-forms:
  calls: [state.apply main, state.show_lowstate]
  files: {states/top.sls: "base: {'*': [main]}"}
  sls: |
    required: test.nop
    watching: {test.nop: [name: by its name]}
    on-change: test.succeed_with_changes
    on-fail: test.succeed_with_changes
    bare: test.nop
    source:
      test.succeed_with_changes:
        - require_in: [test: required, bare]
        - watch_in: [test: by its name]
        - onchanges_in: [test: on-change]
        - onfail_in: [test: on-fail]
    unlisted:
      test.nop:
        - require_in: {test: required}

in-form-on-an-sls:
  calls: *real
  files:
    states/other.sls: |
      x: test.nop
      y: test.nop
  sls: |
    include: [other]
    early: {test.fail_without_changes: [require_in: [sls: other]]}

bare-in-target-that-is-missing-is-passed-over:
  calls: *real
  sls: |
    a: {test.nop: [require_in: [nothing], use: [test: nothing]]}

prereq-runs-only-before-a-change:
  sls: |
    deploy: {file.managed: [name: '@WORK@/app', contents: new]}
    drain:
      cmd.run:
        - name: ls @WORK@ >>@WORK@/seen-before; echo drained >>@WORK@/seen-before
        - prereq: [file: deploy]

prereq-in-and-chains:
  calls: [state.apply main test=True, state.apply main, state.show_low_sls main]
  sls: |
    a: {test.succeed_with_changes: [prereq: [b]]}
    b: {test.succeed_with_changes: [prereq: [c]]}
    c: test.succeed_without_changes
    d: {test.succeed_with_changes: [prereq_in: [test: e], require: [c]]}
    e: test.succeed_with_changes
    f: {test.succeed_with_changes: [prereq: [c, d]]}

prereq-and-failure:
  calls: *real
  sls: |
    before: {test.fail_with_changes: [prereq: [target]]}
    target: test.succeed_with_changes
    before-a-failure: {test.succeed_with_changes: [prereq: [broken]]}
    broken: test.fail_without_changes
    before-a-skipped: {test.succeed_with_changes: [prereq: [skipped]]}
    skipped: {test.succeed_with_changes: [onchanges: [quiet]]}
    quiet: test.nop

prereq-target-still-reacts-to-watch:
  calls: *real
  sls: |
    changed: test.succeed_with_changes
    before: {test.succeed_with_changes: [prereq: [target]]}
    target: {test.nop: [watch: [changed]]}

listen-runs-once-at-the-end:
  sls: |
    restart:
      cmd.wait:
        - name: cat @WORK@/a @WORK@/b >>@WORK@/restarted
        - listen: [file: a]
    a: {file.managed: [name: '@WORK@/a', contents: a]}
    b: {file.managed: [name: '@WORK@/b', contents: b, listen_in: [cmd: restart]]}
    last: test.nop

listen-to-a-missing-state:
  calls: *real
  sls: |
    a: {test.nop: [listen: [test: nothing]]}
    b: test.succeed_with_changes

use-inherits-arguments:
  calls: [state.apply main]
  sls: |
    model:
      file.managed:
        - name: '@WORK@/model'
        - mode: 600
        - contents: shared
        - use_in: [file: heir-two]
    heir: {file.managed: [name: '@WORK@/heir', mode: 640, use: [file: model]]}
    heir-two: {file.managed: [name: '@WORK@/heir-two']}
    second-hand: {file.managed: [name: '@WORK@/second-hand', contents: own, use: [file: heir]]}

requisites-pull-their-targets-forward:
  calls: *real
  sls: |
    a: {test.nop: [require: [d]]}
    b: {test.nop: [watch: [f], require: [e]]}
    c: test.nop
    d: {test.nop: [require: [g]]}
    e: test.nop
    f: {test.nop: [order: last]}
    g: test.nop
    h: {test.nop: [order: 1, onfail: [c]]}

missing-requisite:
  calls: [state.apply main, state.apply main --retcode-passthrough]
  sls: |
    a: {file.managed: [name: '@WORK@/a', contents: a]}
    b: {test.nop: [require: [pkg: nothing]]}

missing-in-target:
  calls: *real
  sls: "a: {test.nop: [watch_in: [service: nothing]]}"

cycle:
  calls: *real
  sls: |
    a: {test.nop: [require: [b]]}
    b: {test.nop: [watch: [c]]}
    c: {test.nop: [onchanges: [a]]}

reversed-requisites-and-names-given-twice-add-up:
  calls: [state.apply main]
  sls: |
    one: test.nop
    two: test.nop
    broken:
      test.fail_without_changes:
        - require_in: [test: one]
        - names: [x]
        - require_in: [test: two]
        - names: [y]

untidy-reversed-requisites:
  calls: [state.apply main]
  sls: |
    first: test.nop
    second: {cmd.run: [name: 'true']}
    broken:
      test.fail_without_changes:
        - require_in:
          -
          - test: first
            cmd: second
