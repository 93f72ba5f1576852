run:
  sls: |
    echo out; echo err >&2: cmd.run
    fails: {cmd.run: [name: exit 3]}
    once: {cmd.run: [name: date +%Y | wc -c >@WORK@/once, creates: '@WORK@/once']}
    script:
      cmd.run:
        - name: |
            a=1
            echo "$a  two"

run-options:
  calls: &real [state.apply main]
  setup: mkdir bin; printf '#!/bin/sh\necho mine\n' >bin/tool; chmod +x bin/tool
  sls: |
    cwd: {cmd.run: [name: pwd, cwd: '@WORK@/bin']}
    no-cwd: {cmd.run: [name: pwd, cwd: '@WORK@/nothing']}
    env-list: {cmd.run: [name: echo $A $B, env: [A: 1, B: two]]}
    env-mapping: {cmd.run: [name: echo $A $LC_CTYPE, env: {A: true}]}
    path: {cmd.run: [name: tool, prepend_path: '@WORK@/bin']}
    shell: {cmd.run: [name: 'echo ${BASH_VERSION:+bash}', shell: /bin/bash]}
    hidden: {cmd.run: [name: echo private, hide_output: true, output_loglevel: quiet]}
    retcodes: {cmd.run: [name: exit 2, success_retcodes: [2]]}
    by-stdout: {cmd.run: [name: echo exists; exit 1, success_stdout: [exists]]}
    by-stderr: {cmd.run: [name: echo other >&2; exit 1, success_stderr: [exists]]}
    stdin: {cmd.run: [name: cat, stdin: "one\ntwo"]}
    background: {cmd.run: [name: 'true', bg: true]}
    not-found: {cmd.run: [name: no-such-program 2>/dev/null]}
    bytes: {cmd.run: [name: printf 'caf\303\251 \377']}

timeouts:
  calls: *real
  ignore: [stdout]
  sls: |
    late: {cmd.run: [name: exec sleep 30, timeout: 0.2]}
    excused: {cmd.run: [name: exec sleep 30, timeout: 0.2, ignore_timeout: true]}

stateful:
  calls: &dry-and-real [state.apply main test=True, state.apply main]
  sls: |
    changed: {cmd.run: [name: "echo working; echo changed=yes comment='did it' n=1", stateful: true]}
    quiet: {cmd.run: [name: echo changed=no, stateful: true]}
    silent: {cmd.run: [name: 'true', stateful: true]}
    json: {cmd.run: [name: "echo '{\"changed\": true, \"a\": [1]}'", stateful: true]}
    garbled: {cmd.run: [name: echo what, stateful: true]}
    rehearsed:
      cmd.run:
        - name: echo real; echo changed=yes
        - stateful: [test_name: echo dry; echo changed=yes]

wait:
  sls: |
    config: {file.managed: [name: '@WORK@/config', contents: a]}
    waits: {cmd.wait: [name: echo wait >>@WORK@/log, watch: [config]]}
    alias: {cmd.watch: [name: echo $A >>log, cwd: '@WORK@', env: [A: watch], watch: [config]]}
    idle: {cmd.wait: [name: echo idle >>@WORK@/log]}
    guarded: {cmd.wait: [name: echo guarded >>@WORK@/log, watch: [config], onlyif: 'false']}
    on-change: {cmd.run: [name: echo onchanges >>@WORK@/log, onchanges: [config]]}

script:
  calls: *dry-and-real
  files:
    states/args.sh: "#!/bin/sh\nfor word; do echo \"[$word]\"; done\n"
    states/templated.sh: "#!/bin/sh\necho {{ a }} {{ b }} {{ grains.id }}; pwd\n"
    states/reports.sh: "#!/bin/sh\necho a; echo changed=yes\n"
    states/plain.sh: "echo no shebang; exit 4\n"
  sls: |
    salt://args.sh: cmd.script
    with-args: {cmd.script: [source: 'salt://args.sh', args: "one 'two words'"]}
    in-the-name: {cmd.script: [name: args.sh three, source: 'salt://args.sh']}
    templated:
      cmd.script:
        - source: salt://templated.sh
        - template: jinja
        - defaults: {a: 1, b: 2}
        - context: {b: 3}
        - cwd: '@WORK@'
    stateful: {cmd.script: [source: 'salt://reports.sh', stateful: true]}
    plain: {cmd.script: [source: 'salt://plain.sh']}
    waits: {cmd.wait_script: [source: 'salt://args.sh', args: late, watch: [with-args]]}

call:
  calls: *real
  sls: |
    #!py
    def add(a, b=0):
        return a + b

    def run():
        return {
            "calls": {"cmd.call": [{"func": add}, {"args": [1]}, {"kws": {"b": 2}}]},
            "waits": {"cmd.wait_call": [{"func": add}, {"args": [5]}, {"watch": ["calls"]}]},
        }

functions:
  calls:
    - cmd.run 'echo a | tr a b; echo err >&2'
    - cmd.run 'echo a | tr a b' python_shell=False
    - cmd.run_all 'echo out; echo err >&2; exit 3'
    - cmd.run_stdout 'echo out; echo err >&2'
    - cmd.run_stderr 'echo out; echo err >&2'
    - cmd.retcode 'exit 4' --retcode-passthrough
    - cmd.retcode 'exit 4' ignore_retcode=True
    - cmd.run 'printf "a \n"' rstrip=False
    - cmd.run 'echo {{ grains.id }}' template=jinja
    - cmd.run 'echo $A$HOME' env='{"A":"b"}' clean_env=True
    - cmd.shell 'echo a && echo b'
    - cmd.exec_code sh 'echo $1' args='[x]'
    - cmd.has_exec sh
    - cmd.which no-such-program
  ignore: [pid]

functions-in-templates:
  calls: *real
  sls: |
    a:
      file.managed:
        - name: '@WORK@/a'
        - contents: |
            {{ salt['cmd.run']('echo a | tr a b') }}
            {{ salt['cmd.run']('echo a | tr a b', python_shell=True) }}
            {{ salt['cmd.shell']('echo a | tr a b') }}
            {{ salt['cmd.run'](['echo', 'a  b']) }}
            {{ salt['cmd.retcode']('false') }}
            {{ salt['cmd.run']('pwd', '/tmp') }}

module-run:
  calls: *dry-and-real
  sls: |
    listed:
      module.run:
        - test.echo: [hello]
        - test.ping:
        - cmd.run: [cmd: pwd, cwd: '@WORK@']
    twice: {module.run: ['test.echo:a': [text: a], 'test.echo:b': [b]]}
    returns-false: {module.run: [test.false: []]}
    old: {module.run: [name: test.echo, text: hi]}
    test.true: module.run
    old-false: {module.run: [name: test.false]}
    old-retcode: {module.run: [name: cmd.run_all, cmd: 'false']}
    old-spread: {module.run: [name: test.arg_clean, args: [1, 2], kwargs: {a: b}]}
    old-reserved: {module.run: [name: mine.get, tgt: '*', m_fun: nothing]}
    missing: {module.run: [name: nothing.at_all]}
    waits: {module.wait: [name: test.echo, text: late, watch: [old]]}
    waits-listed: {module.wait: [test.echo: [later], watch: [old]]}
    idle: {module.wait: [name: test.echo, text: never]}

command-line-arguments:
  calls:
    - test.arg_clean 1 1.5 0644 true None null text '' '"1"' 1_000 12:30 2020-01-01
    - "test.arg_clean 'a: b' '{a: b}' '[a, 1]' '#a' 'a #b' '|' '{' a==b 1=2"
    - test.arg_clean key=1 other=a=b empty= 'list=[1]' --no-parse=key
    - test.false
    - test.retcode 7
    - test.retcode 7 --retcode-passthrough
    - nothing.at_all
    - test.echo
    - test.ping extra

written-newlines-in-stdin-and-merged-errors:
  calls: [state.apply main, "cmd.run cat 'stdin=a\\nb'"]
  sls: |
    turned: {cmd.run: [name: cat, stdin: 'a\nb']}
    raw: {cmd.run: [name: cat, stdin: 'a\nb', stdin_raw_newlines: true]}
    merged: {cmd.run: [name: 'echo a; echo b >&2', redirect_stderr: true]}
