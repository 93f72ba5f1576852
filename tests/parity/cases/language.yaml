order-forms:
  calls: &real [state.apply main]
  sls: |
    last: {test.nop: [order: last]}
    minus-one: {test.nop: [order: -1]}
    minus-two: {test.nop: [order: -2]}
    plain: test.nop
    tie-b: {test.nop: [order: 5]}
    tie-a: {test.nop: [order: 5]}
    first: {test.nop: [order: first]}
    late: {test.nop: [order: 20000]}
    zero: {test.nop: [order: 0]}

without-auto-order-names-sort:
  calls: *real
  config: {state_auto_order: false}
  sls: |
    zebra: test.nop
    apple: {test.nop: [require: [mango]]}
    mango: test.nop
    first: {test.nop: [order: 1]}

ways-to-write-a-function:
  calls: [state.apply main, state.show_sls main, state.show_low_sls main]
  sls: |
    short: test.nop
    empty-list: {test.nop: []}
    as-an-item:
      test:
        - name: renamed
        - succeed_with_changes
    two-modules:
      cmd.run: [name: 'true']
      test: [nop]
    two-in-an-item:
      test.succeed_without_changes:
        - {name: both, comment: in one item}
    numeric-name: {test.nop: [name: 12]}

names:
  calls: [state.apply main, state.show_low_sls main]
  sls: |
    after: {test.nop: [require: [file: files]]}
    after-one: {test.nop: [require: [file: '@WORK@/c']]}
    files:
      file.managed:
        - contents: shared
        - names:
          - '@WORK@/b'
          - '@WORK@/a':
            - contents: own
            - mode: 600
          - '@WORK@/c'
          - '@WORK@/b'
    no-names: {test.nop: [names: []]}

includes-run-first:
  calls: [state.apply main, state.show_sls main, 'state.apply b,a']
  files:
    states/a.sls: "{include: [b], in-a: test.nop}"
    states/b/init.sls: "in-b: test.nop"
    states/c.sls: "{include: [b], in-c: test.nop}"
  sls: "{own: test.nop, include: [a, c]}"

relative-includes:
  calls: [state.apply app]
  files:
    states/app/init.sls: "{include: [.config, .deep.leaf], app: test.nop}"
    states/app/config.sls: "{include: [.sibling], config: test.nop}"
    states/app/sibling.sls: "sibling: test.nop"
    states/app/deep/leaf.sls: "{include: [..other, ...root], leaf: test.nop}"
    states/app/other.sls: "other: test.nop"
    states/root.sls: "root: test.nop"

cyclic-and-glob-includes:
  calls: [state.apply main, state.apply 'parts.*']
  files:
    states/parts/one.sls: "{include: [main], one: test.nop}"
    states/parts/two.sls: "{include: [parts.one, parts.two], two: test.nop}"
  sls: "{include: ['parts.o*', parts.two], main: test.nop}"

file-before-folder:
  calls: [state.apply both, state.apply both.init, state.apply sub/leaf]
  files:
    states/both.sls: "file: test.nop"
    states/both/init.sls: "folder: test.nop"
    states/sub/leaf.sls: "leaf: test.nop"

extend:
  calls: [state.apply main, state.show_lowstate]
  files:
    states/top.sls: "base: {'*': [main]}"
    states/base.sls: |
      config:
        file.managed:
          - name: '@WORK@/config'
          - contents: original
          - mode: 600
          - require: [first]
      first: test.nop
      swapped: test.fail_without_changes
      many: {test.nop: [names: [x, y]]}
      named: {test.nop: [name: found by name]}
  sls: |
    include: [base]
    second: test.nop
    extend:
      config:
        file:
          - contents: extended
          - require: [second]
      swapped: {test.succeed_with_changes: []}
      many: {test: [name: just one]}
      first: {cmd.run: [name: 'true']}
      found by name: {test: [onchanges: [second]]}

extend-of-a-missing-id:
  calls: *real
  sls: "{a: test.nop, extend: {nothing: {test: [name: x]}}}"

exclude:
  calls:
    - state.apply main
    - state.apply main exclude=kept
    - state.sls main exclude='[{"id":"own"}]'
    - state.highstate exclude='[{"id":"own"}]'
  files:
    states/top.sls: "base: {'*': [main]}"
    states/dropped.sls: "{include: [kept], dropped: test.nop, extend: {kept: {test: [name: renamed]}}}"
    states/kept.sls: "{kept: test.nop, unwanted: test.nop}"
  sls: "{include: [dropped], exclude: [sls: dropped, id: unwanted], own: test.nop}"

conflicting-ids:
  calls: *real
  files: {states/other.sls: "same: test.nop"}
  sls: "{include: [other], same: test.succeed_with_changes}"

malformed-states:
  calls:
    - state.apply colon
    - state.apply mapping
    - state.apply twice
    - state.apply two_functions
    - state.apply no_function
    - state.apply number
    - state.apply list
    - state.apply dotted
    - state.apply missing
    - state.apply bad_include
  files:
    states/colon.sls: "a:\n  test.nop:\n"
    states/mapping.sls: "a: {test.nop: {name: b}}"
    states/twice.sls: "a: {test.nop: [], test.succeed_with_changes: []}"
    states/two_functions.sls: "a: {test.nop: [succeed_with_changes]}"
    states/no_function.sls: "a: {test: [name: b]}"
    states/number.sls: "12: test.nop"
    states/list.sls: "[a, b]"
    states/dotted.sls: "{a: test.nop, b: {test.nop: [require: [test.nop: a]]}}"
    states/bad_include.sls: "include: [missing]"

unknown-state-fails-alone:
  calls: [state.apply main, state.apply main --retcode-passthrough]
  sls: |
    before: test.succeed_with_changes
    no-function: test.nothing
    no-module: nothing.at_all
    no-argument: file.symlink
    dependant: {test.nop: [require: [no-module]]}
    after: test.succeed_with_changes

failhard-on-a-state:
  calls: [state.apply main test=True, state.apply main]
  sls: |
    soft: test.fail_without_changes
    hard: {test.fail_without_changes: [failhard: true]}
    never: test.nop

failhard-everywhere:
  calls: *real
  config: {failhard: true}
  sls: |
    excused: {test.fail_without_changes: [failhard: false]}
    hard: test.fail_without_changes
    never: test.nop

retry:
  calls: [state.apply main test=True, state.apply main]
  sls: |
    third-time:
      cmd.run:
        - name: echo x >>@WORK@/tries; test $(wc -l <@WORK@/tries) -ge 3
        - retry: {attempts: 5, interval: 0}
    never:
      cmd.run:
        - name: echo x >>@WORK@/failures; false
        - retry: {attempts: 3, interval: 0}
    until-failure:
      cmd.run:
        - name: echo x >>@WORK@/successes
        - retry: {attempts: 2, interval: 0, until: false}

unless-onlyif-creates:
  setup: touch exists; mkdir sub; touch sub/here
  calls: [state.apply main test=True, state.apply main]
  sls: |
    unless-true: {test.succeed_with_changes: [unless: 'true']}
    unless-false: {test.succeed_with_changes: [unless: 'false']}
    unless-some: {test.succeed_with_changes: [unless: ['true', 'false']]}
    unless-all: {test.succeed_with_changes: [unless: ['true', 'test 1 = 1 && true']]}
    onlyif-true: {test.succeed_with_changes: [onlyif: 'true']}
    onlyif-some: {test.succeed_with_changes: [onlyif: ['true', 'false']]}
    both: {test.succeed_with_changes: [onlyif: 'true', unless: 'true']}
    boolean: {test.succeed_with_changes: [onlyif: false]}
    creates-one: {test.succeed_with_changes: [creates: '@WORK@/exists']}
    creates-some: {test.succeed_with_changes: [creates: ['@WORK@/exists', '@WORK@/not']]}
    in-cwd: {cmd.run: [name: 'true', cwd: '@WORK@/sub', unless: test -e here]}
    with-env: {cmd.run: [name: 'true', env: [A: b], onlyif: test "$A" = b]}
    excluded: {cmd.run: [name: 'true', env: [A: b], onlyif: test "$A" = b, cmd_opts_exclude: [env]]}
    no-cwd: {cmd.run: [name: 'true', cwd: '@WORK@/not', unless: 'false']}

guards-with-functions:
  setup: touch exists
  pillar: "app: {on: true, off: false}"
  calls: *real
  sls: |
    by-args: {test.succeed_with_changes: [unless: [{fun: file.file_exists, args: ['@WORK@/exists']}]]}
    by-keyword: {test.succeed_with_changes: [onlyif: [{fun: file.file_exists, path: '@WORK@/not'}]]}
    by-retcode: {test.succeed_with_changes: [onlyif: [{fun: cmd.run, cmd: 'sh -c "echo a; exit 1"'}]]}
    by-return:
      test.succeed_with_changes:
        - onlyif: [{fun: test.arg, args: [''], get_return: 'args:0'}]
    mixed: {test.succeed_with_changes: [unless: ['true', {fun: test.false}]]}

check-cmd:
  calls: *real
  sls: |
    passes: {test.succeed_with_changes: [check_cmd: ['true']]}
    fails: {test.succeed_with_changes: [check_cmd: ['true', 'false']]}
    rescues: {test.fail_with_changes: [check_cmd: 'true']}

umask:
  calls: *real
  sls: |
    private: {cmd.run: [name: touch @WORK@/private, umask: '077']}
    number: {cmd.run: [name: touch @WORK@/number, umask: 27]}
    folder: {file.directory: [name: '@WORK@/folder', umask: '027']}
    usual: {cmd.run: [name: touch @WORK@/usual]}

runas:
  root: true
  setup: chmod 777 . && chmod 755 .. ../.. ../../..
  calls: *real
  sls: |
    as-nobody: {cmd.run: [name: id -un; echo $HOME $USER, runas: nobody, cwd: /]}
    guard: {test.succeed_with_changes: [runas: nobody, onlyif: test $(id -un) = nobody]}
    no-such-user: {cmd.run: [name: id, runas: no-such-user]}

parallel:
  calls: *real
  sls: |
    waits:
      cmd.run:
        - name: until test -e @WORK@/go; do sleep 0.05; done; echo waited >@WORK@/done
        - timeout: 60
        - parallel: true
    releases: {cmd.run: [name: touch @WORK@/go]}
    follows: {cmd.run: [name: cat @WORK@/done, require: [waits]]}
    fails: {cmd.run: [name: exit 3, parallel: true]}

slots:
  calls: *real
  sls: |
    writes: {cmd.run: [name: printf made-at-run-time >@WORK@/source]}
    reads:
      file.managed:
        - name: '@WORK@/copy'
        - contents: __slot__:salt:cmd.run("cat @WORK@/source")
    in-the-name:
      file.managed:
        - name: __slot__:salt:test.echo(@WORK@) ~ /named
        - contents: __slot__:salt:test.arg(one, key="two, three").kwargs.key
    in-a-list:
      cmd.run:
        - name: echo $A
        - env: [A: '__slot__:salt:test.echo(text=listed)']

reload-pillar-and-grains:
  files:
    pillar/top.sls: "base: {'*': [data]}"
    pillar/data.sls: "value: old"
  calls: *real
  sls: |
    edit:
      cmd.run:
        - name: "echo 'value: new' >@SITE@/pillar/data.sls; echo 'role: db' >@SITE@/etc/grains"
        - reload_pillar: true
        - reload_grains: true
        - reload_modules: true
        - fire_event: edited
    pillar: {file.managed: [name: '@WORK@/pillar', contents_pillar: value]}

stray-arguments-still-run:
  calls: *real
  sls: |
    a: {file.managed: [name: '@WORK@/a', contents: a, mdoe: 600, requires: [b]]}
    b: test.nop

one-id-with-its-requisites:
  calls: [state.sls_id wanted main, state.sls_id nothing main, state.sls_exists main]
  sls: |
    unrelated: test.succeed_with_changes
    needed: test.succeed_with_changes
    wanted: {test.nop: [watch: [needed]]}

single-high-and-template:
  files: {work/given.sls: "{{ 'rendered' }}: test.succeed_with_changes"}
  calls:
    - state.single file.managed @WORK@/a contents=text test=True
    - state.single file.managed name=@WORK@/a contents=text mode=600
    - state.single nothing.at_all a
    - state.high '{"a":{"test":["succeed_with_changes"]}}'
    - state.template @WORK@/given.sls
    - "state.template_str 'given: test.nop'"

test-from-the-config:
  config: {test: true}
  calls: [state.apply main, state.apply main test=False]
  sls: "a: {file.managed: [name: '@WORK@/a', contents: a]}"

test-states:
  pillar: "{port: 80, name: web}"
  calls: [state.apply main test=True, state.apply main]
  sls: |
    plain: test.configurable_test_state
    quiet: {test.configurable_test_state: [changes: false]}
    failing: {test.configurable_test_state: [result: false]}
    failing-early: {test.configurable_test_state: [result: false, allow_test_mode_failure: true]}
    notice: {test.show_notification: [text: hello]}
    has-keys: {test.check_pillar: [present: port, string: [name]]}
    lacks-keys: {test.check_pillar: [present: [nothing]]}

low-data-of-one-sls-is-as-written:
  calls: [state.show_low_sls main, state.show_low_sls part, state.show_lowstate]
  files:
    states/top.sls: "base: {'*': [main]}"
    states/part.sls: |
      conf: {test.nop: [watch_in: [test: daemon]]}
  sls: |
    include: [part]
    exclude: [id: unwanted]
    extend:
      conf: {test: [name: renamed]}
    daemon: {test.nop: [order: 1]}
    unwanted: test.nop

global-state-conditions:
  calls: &dry-and-real [state.apply main test=True, state.apply main]
  config:
    grains: {role: web}
    global_state_conditions:
      test: ['G@role:db']
      test.succeed_with_changes: 'G@role:web'
      file.managed: ['not G@role:web']
  sls: |
    held-back: test.succeed_without_changes
    one-match-is-enough: test.succeed_with_changes
    '@WORK@/held': file.managed
    '@WORK@/guarded': {file.managed: [unless: 'true']}
    '@WORK@/folder': {file.directory: [require: [held-back]]}

global-state-conditions-are-not-read-from-the-pillar:
  calls: *real
  pillar: "global_state_conditions: {'*': 'db*'}"
  sls: "'@WORK@/held': file.managed"

disabled-requisites:
  calls: *real
  config: {disabled_requisites: [require, onchanges_in, use]}
  sls: |
    runs-anyway: {test.nop: [require: [broken, no-such-state]]}
    broken: test.fail_without_changes
    quiet: {test.nop: [onchanges_in: [test: not-held]]}
    not-held: test.succeed_with_changes
    watches: {test.nop: [watch: [broken]]}

locked-saltenv:
  calls: [state.apply main, state.apply main saltenv=base, state.apply main saltenv=dev]
  config:
    saltenv: base
    lock_saltenv: true
    file_roots: {base: ['@SITE@/states'], dev: ['@SITE@/dev']}
  files:
    states/text: from base
    dev/text: from dev
    dev/main.sls: 'other: test.nop'
  sls: |
    '@WORK@/a': {file.managed: [source: 'salt://text', saltenv: dev]}

parallel-states-one-at-a-time:
  calls: *real
  config: {state_max_parallel: 1}
  ignore: [cmd]
  sls: |
    {% for number in range(3) %}
    s{{ number }}:
      cmd.run:
        - name: mkdir @WORK@/lock && sleep 0.1 && rmdir @WORK@/lock
        - parallel: true
    {% endfor %}

disabling-an-sls:
  calls:
    - state.list_disabled
    - state.disable main,app.*
    - state.list_disabled
    - state.apply main
    - state.apply app.web
    - state.enable main
    - state.apply main
    - state.list_disabled
  ignore: [msg]
  files: {states/app/web.sls: 'web: test.nop'}
  sls: "'@WORK@/a': file.managed"

disabled-state-modules:
  calls: *real
  config: {disable_states: [cmd], disable_modules: [solr]}
  sls: |
    touch @WORK@/a: cmd.run
    other: test.nop

only-listed-state-modules:
  calls: *real
  config: {whitelist_state_modules: [test]}
  sls: |
    '@WORK@/a': file.managed
    other: test.nop

stray-values-among-the-arguments:
  calls: [state.apply main, state.show_low_sls main]
  sls: |
    a:
      test.succeed_with_changes:
        - False
        - 12
        - [name: never]
        - name: kept

wrong-retry-options-leave-the-defaults:
  calls: *real
  sls: |
    quoted: {test.succeed_with_changes: [retry: {attempts: '3', interval: 0}]}
    unknown: {test.succeed_with_changes: [retry: {delay: 3}]}
