test-in-the-pillar-makes-dry-runs-until-test-is-false:
  pillar: "test: True"
  sls: |
    '@WORK@/a': {file.managed: [contents: "{{ opts['test'] }}"]}
  calls:
    - state.apply main
    - state.single file.directory @WORK@/b
    - state.apply main test=False

test-as-a-grain-makes-dry-runs:
  config: {grains: {test: true}}
  sls: |
    '@WORK@/a': file.directory
  calls: [state.apply main]

other-data-under-test-makes-no-dry-run:
  pillar: "test: {user: tom}"
  sls: |
    '@WORK@/a': file.directory
  calls: [state.apply main]

mock-walks-the-states-and-calls-none:
  sls: |
    last: {test.fail_with_changes: [require: [first]]}
    first: {file.directory: [name: "@WORK@/a"]}
    reacting: {test.nop: [onchanges: [first]]}
    guarded: {test.nop: [unless: "true"]}
  calls: [state.apply main mock=True]

an-unknown-keyword-does-not-stop-a-run:
  sls: |
    '@WORK@/a': file.directory
  calls: [state.apply main ticket=17]

a-lone-state-gets-exclude-and-force:
  setup: mkdir old && touch -d '30 days ago' old/drop old/keep && echo text > link
  calls:
    - state.single file.tidied @WORK@/old age=7 exclude=[keep]
    - state.single file.symlink @WORK@/link target=@WORK@/old force=True

repeated-roots-add-up:
  files:
    one/a.sls: "a: {test.configurable_test_state: [changes: false, result: {{ pillar.get('b', false) }}]}"
    two/b.sls: "include: [a]"
    p1/top.sls: "base: {'*': [b]}"
    p2/b.sls: "b: true"
  calls:
    - --file-root @SITE@/one --file-root @SITE@/two --pillar-root @SITE@/p1 --pillar-root @SITE@/p2 state.apply b

a-guard-that-names-no-function-lets-the-state-run:
  sls: |
    '@WORK@/a': {file.directory: [unless: [{}]]}
    '@WORK@/b': {file.directory: [onlyif: [{args: [1]}]]}

dunder-env-chooses-the-environment-of-a-source:
  config: {file_roots: {base: ["@SITE@/states"], prod: ["@SITE@/prod"]}}
  files: {states/page: base, prod/page: prod}
  sls: |
    '@WORK@/a': {file.managed: [source: salt://page, __env__: prod]}
    '@WORK@/b':
      __env__: prod
      file.managed: [source: salt://page]
  calls: [state.apply main]

arguments-for-windows-are-passed-over:
  sls: |
    '@WORK@/a': {file.managed: [contents: x, win_owner: Administrators, win_inheritance: false]}
    '@WORK@/b': {file.directory: [win_perms_reset: true, runas_password: x]}
    touch @WORK@/c: {cmd.run: [password: x, creates: "@WORK@/c"]}
  calls: [state.apply main]
