pipelines:
  calls: ["state.apply plain,json,both,old,spaced,script"]
  files:
    states/plain.sls: "#!yaml\n'{{ kept }}': test.nop"
    states/json.sls: "#!json\n{\"json\": {\"test.nop\": []}}"
    states/both.sls: "#!jinja|json\n{\"both{{ 1 }}\": {\"test.nop\": []}}"
    states/old.sls: "#!yaml_jinja\nold{{ 1 }}: test.nop"
    states/spaced.sls: "#! jinja | yaml \nspaced{{ 1 }}: test.nop"
    states/script.sls: "#!/usr/bin/env salt\nscript{{ 1 }}: test.nop"

default-renderer:
  calls: ["state.apply main"]
  config: {renderer: json}
  sls: '{"{{ kept }}": {"test.nop": []}}'

files-as-people-save-them:
  calls: ["state.show_sls crlf,bom,accents,dashes,empty,blank,comments,all_skipped"]
  files:
    states/crlf.sls: "#!jinja|yaml\r\n{% set a = 1 %}\r\ncrlf:\r\n  test.nop:\r\n    - text: |\r\n        a\r\n        b\r\n"
    states/bom.sls: "\uFEFFbom: test.nop\n"
    states/accents.sls: "café {{ 'ü' }}: test.nop"
    states/dashes.sls: "---\ndashes: test.nop\n"
    states/empty.sls: ""
    states/blank.sls: "\n  \n"
    states/comments.sls: "# nothing\n"
    states/all_skipped.sls: "{% if false %}\na: test.nop\n{% endif %}\n"

python-states-and-pillar:
  calls: ["state.show_sls main"]
  pillar: |
    #!py
    def run():
        return {"from_python": [__grains__["id"], __salt__["test.echo"]("x")]}
  sls: |
    #!py
    import os

    def run():
        seen = [__pillar__["from_python"], __env__, __sls__, saltenv, sls, __opts__["id"]]
        seen += [grains["id"], salt["test.echo"]("y"), __salt__.test.echo("z"), os.sep]
        return {"python": {"test.nop": [{"seen": seen}]}}

python-template:
  ignore: [diff]
  files:
    states/t.py: |
      def run():
          return f"{context['greeting']} {__grains__['id']} {source}\n"
  sls: |
    @WORK@/out:
      file.managed:
        - source: salt://t.py
        - template: py
        - context: {greeting: hello}

stateconf-parameters-and-local-ids:
  calls: [state.show_lowstate, state.apply, state.show_low_sls app.site]
  files:
    states/top.sls: "base: {'*': [app.web]}"
    states/app/site.sls: |
      #!stateconf yaml . jinja
      .params:
        stateconf.set:
          - port: 80
          - title: plain

      # --- end of state config ---

      .page:
        file.managed:
          - name: '@WORK@/page'
          - contents: {{ params.title }} on {{ params.port }} in {{ sls_dir }}
          - require: [test: .ready]
      .ready: test.nop
      global-id: {test.nop: [watch_in: [test: .ready]]}
    states/app/web.sls: |
      #!stateconf
      include: [.site]
      extend:
        .site::params:
          stateconf.set: [port: 8080]
      .after:
        test.succeed_with_changes:
          - require: [stateconf: '.site::goal']

stateconf-flags:
  calls: [state.show_low_sls chained, state.show_low_sls started, state.show_low_sls piped]
  files:
    states/chained.sls: |
      #!stateconf -G -o yaml . jinja
      .one: test.nop
      two: {test.nop: [name: second]}
      .three: {test.nop: [require: [test: .one]]}
    states/started.sls: |
      #!stateconf -s
      .one: test.nop
      .with.a.dot: test.nop
    states/piped.sls: |
      #!jinja|yaml|stateconf -p
      .{{ 'one' }}: test.nop

flags-of-other-renderers:
  calls: [state.apply main]
  sls: |
    #!jinja | yaml -o
    {{ 'one' }}: test.nop
