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
