new-files:
  files: {states/f/a.txt: "alpha\n", states/f/run.sh: "#!/bin/sh\n", local.txt: "local\n"}
  setup: chmod 750 ../states/f/run.sh
  sls: |
    @WORK@/empty: file.managed
    @WORK@/empty-mode: {file.managed: [mode: 640]}
    @WORK@/source: {file.managed: [source: salt://f/a.txt]}
    @WORK@/private: {file.managed: [source: salt://f/a.txt, mode: '0600']}
    @WORK@/zero: {file.managed: [source: salt://f/a.txt, mode: 0755]}
    @WORK@/setuid: {file.managed: [contents: x, mode: 4750]}
    @WORK@/kept: {file.managed: [source: salt://f/run.sh, mode: keep]}
    @WORK@/contents: {file.managed: [contents: hello]}
    @WORK@/path: {file.managed: [source: @SITE@/local.txt]}
    @WORK@/url: {file.managed: [source: 'file://@SITE@/local.txt']}
    @WORK@/first:
      file.managed:
        - source: [salt://f/none, /no/such/file, salt://f/a.txt, salt://f/run.sh]
    @WORK@/not-created: {file.managed: [contents: x, create: false]}
    @WORK@/shown: {file.managed: [contents: "a\nb", new_file_diff: true]}
    @WORK@/a/b/c: {file.managed: [contents: x, makedirs: true, mode: 640]}
    @WORK@/d/e: {file.managed: [contents: x, makedirs: true, dir_mode: 711]}
    @WORK@/g/h: {file.managed: [contents: x, makedirs: true]}
    @WORK@/masked: {file.managed: [contents: x, umask: '027']}

changed-files:
  files:
    states/a.txt: "one\ntwo\nthree\n"
    states/binary: !!binary AAECAw==
    states/latin: !!binary Y2Fm6SBhdSBsYWl0Cg==
    work/source: "one\n2\nthree"
    work/contents: "one\r\n"
    work/hidden: "old\n"
    work/kept: "old\n"
    work/mode-only: "one\ntwo\nthree\n"
    work/to-binary: "text\n"
    work/from-binary: !!binary AAECAw==
    work/both-binary: !!binary AAAA
    work/latin: "cafe au lait\n"
    work/same-size: "one\ntwo\nthreE\n"
    work/no-content: "stays\n"
    work/emptied: "goes\n"
  setup: chmod 640 source
  sls: |
    @WORK@/source: {file.managed: [source: salt://a.txt]}
    @WORK@/contents: {file.managed: [contents: one, mode: 600]}
    @WORK@/hidden: {file.managed: [contents: new, show_changes: false]}
    @WORK@/kept: {file.managed: [contents: new, replace: false, mode: 600]}
    @WORK@/mode-only: {file.managed: [source: salt://a.txt, mode: 755]}
    @WORK@/to-binary: {file.managed: [source: salt://binary]}
    @WORK@/from-binary: {file.managed: [source: salt://a.txt]}
    @WORK@/both-binary: {file.managed: [source: salt://binary]}
    @WORK@/latin: {file.managed: [source: salt://latin]}
    @WORK@/same-size: {file.managed: [source: salt://a.txt]}
    @WORK@/no-content: {file.managed: [mode: 400]}
    @WORK@/emptied: {file.managed: [contents: '']}

kinds-of-contents:
  config: {grains: {site: {rack: r7}}}
  pillar: |
    app: {motd: "hello\nworld", lines: [a, 2], "x:y": colon, blob: !!binary /wAB}
  sls: |
    @WORK@/list: {file.managed: [contents: [a, "b\n", 3, '', true]]}
    @WORK@/number: {file.managed: [contents: 42]}
    @WORK@/zero: {file.managed: [contents: 0]}
    @WORK@/bare: {file.managed: [contents: "a\n\n", contents_newline: false]}
    @WORK@/blank-lines: {file.managed: [contents: "a\r\n\n\n"]}
    @WORK@/accents: {file.managed: [contents: "café"]}
    @WORK@/pillar: {file.managed: [contents_pillar: 'app:motd']}
    @WORK@/pillar-list: {file.managed: [contents_pillar: 'app:lines']}
    @WORK@/pillars: {file.managed: [contents_pillar: ['app:motd', 'app:motd']]}
    @WORK@/delimiter: {file.managed: [contents_pillar: 'app|x:y', contents_delimiter: '|']}
    @WORK@/blob: {file.managed: [contents_pillar: 'app:blob']}
    @WORK@/grain: {file.managed: [contents_grains: 'site:rack']}

encoded-contents:
  calls: [state.apply main, state.apply main]
  sls: |
    @WORK@/latin: {file.managed: [contents: "café", encoding: latin-1]}
    @WORK@/wide: {file.managed: [contents: "hi", encoding: utf-16]}
    @WORK@/lossy: {file.managed: [contents: "café", encoding: ascii, encoding_errors: replace]}

templates:
  pillar: "port: 8080"
  files:
    states/app/conf.j2: |
      {% from "app/lib.j2" import greet -%}
      {{ name }} {{ source }} {{ user }} {{ group }} {{ mode }} {{ attrs }} {{ saltenv }}
      {{ a }} {{ b }} {{ stray }} {{ pillar.port }} {{ salt['pillar.get']('port') }} {{ greet() }}
    states/app/lib.j2: "{% macro greet() %}hi{% endmacro %}"
    states/app/crlf.j2: "a\r\n{{ 1 + 1 }}\r\n"
    states/app/bare.j2: "{{ name }}"
    states/app/image: !!binary iVBORwD/AHt7
    states/app/made.py: "def run():\n    return context['word'] + '\\n'\n"
  sls: |
    @WORK@/conf:
      file.managed:
        - source: [salt://app/none, salt://app/conf.j2]
        - template: jinja
        - mode: 640
        - defaults: {a: default, b: default}
        - context: {b: given}
        - stray: extra
    @WORK@/crlf: {file.managed: [source: salt://app/crlf.j2, template: jinja]}
    @WORK@/bare: {file.managed: [source: salt://app/bare.j2, template: jinja, context: {name: own}]}
    @WORK@/image: {file.managed: [source: salt://app/image, template: jinja]}
    @WORK@/python: {file.managed: [source: salt://app/made.py, template: py, context: {word: w}]}
    @WORK@/inline:
      file.managed:
        - contents: {% raw %}"{{ a }} {{ pillar.port }}"{% endraw %}
        - template: jinja
        - context: {a: 1}

failures-change-nothing:
  files: {states/a.txt: "a\n", states/bad.j2: "{{ nothing }}", work/old: "old\n"}
  setup: mkdir folder
  calls: [state.apply main]
  sls: |
    no-source: {file.managed: [name: @WORK@/old, source: salt://none]}
    no-sources: {file.managed: [name: @WORK@/old, source: [salt://none, salt://neither]]}
    no-path: {file.managed: [name: @WORK@/old, source: /no/such/file]}
    both: {file.managed: [name: @WORK@/old, source: salt://a.txt, contents: x]}
    no-pillar: {file.managed: [name: @WORK@/old, contents_pillar: none]}
    empty: {file.managed: [name: @WORK@/old, contents: '', allow_empty: false]}
    undefined: {file.managed: [name: @WORK@/old, source: salt://bad.j2, template: jinja]}
    engine: {file.managed: [name: @WORK@/old, source: salt://a.txt, template: none]}
    no-user: {file.managed: [name: @WORK@/old, contents: x, user: no-such-user]}
    no-group: {file.managed: [name: @WORK@/new, contents: x, group: no-such-group]}
    keep: {file.managed: [name: @WORK@/old, contents: x, mode: keep]}
    context: {file.managed: [name: @WORK@/old, source: salt://a.txt, template: jinja, context: [1]]}
    unverified: {file.managed: [name: @WORK@/old, source: 'http://127.0.0.1:1/a']}
    checksum:
      file.managed:
        - name: @WORK@/old
        - source: @SITE@/states/a.txt
        - source_hash: md5=00000000000000000000000000000000
    relative: {file.managed: [name: some/where, contents: x]}
    @WORK@/folder: {file.managed: [contents: x]}
    @WORK@/no/parent: {file.managed: [contents: x]}

owners:
  root: true
  files: {states/a.txt: "a\n", work/old: "a\n", work/setuid: "a\n", work/theirs: "b\n"}
  setup: chmod 4755 setuid; chown 1:2 theirs
  sls: |
    @WORK@/new: {file.managed: [source: salt://a.txt, user: daemon, group: bin]}
    @WORK@/roots: {file.managed: [contents: a, user: root, group: root, mode: 644]}
    @WORK@/old: {file.managed: [source: salt://a.txt, user: 1, group: 2]}
    @WORK@/setuid: {file.managed: [user: daemon]}
    @WORK@/theirs: {file.managed: [source: salt://a.txt]}
    @WORK@/older-spelling: {file.managed: [contents: a, owner: daemon]}
    @WORK@/x/y/z: {file.managed: [contents: a, user: daemon, group: daemon, makedirs: true]}

an-owner-to-come-is-no-failure-in-a-dry-run:
  files: {work/old: "a\n"}
  calls: [state.apply main test=True]
  sls: |
    @WORK@/old: {file.managed: [contents: a, user: no-such-user, group: no-such-group]}
    @WORK@/no/parent: {file.managed: [contents: a, user: no-such-user]}

links-at-the-target:
  files: {states/a.txt: "a\n", work/real: "old\n", work/other: "old\n"}
  setup: ln -s real followed; ln -s other replaced
  calls: [state.apply main, state.apply main]
  sls: |
    @WORK@/followed: {file.managed: [source: salt://a.txt, mode: 600]}
    @WORK@/replaced: {file.managed: [source: salt://a.txt, follow_symlinks: false]}

check-cmd:
  files: {work/good: "old\n", work/bad: "old\n", work/same: "same\n"}
  sls: |
    @WORK@/good: {file.managed: [contents: new, check_cmd: grep -q new]}
    @WORK@/bad: {file.managed: [contents: new, check_cmd: grep -q other]}
    @WORK@/same: {file.managed: [contents: same, check_cmd: 'false']}
    @WORK@/never: {file.managed: [contents: new, check_cmd: 'false']}
    @WORK@/placed:
      file.managed:
        - contents: new
        - tmp_dir: @WORK@
        - tmp_ext: .conf
        - check_cmd: sh -c 'case $0 in @WORK@/*.conf) ;; *) exit 1; esac'

other-environment:
  config: {file_roots: {base: ["@SITE@/states"], dev: ["@SITE@/dev"]}}
  files: {states/a.txt: "base\n", dev/a.txt: "dev\n"}
  sls: |
    @WORK@/query: {file.managed: [source: 'salt://a.txt?saltenv=dev']}
    @WORK@/argument: {file.managed: [source: salt://a.txt, saltenv: dev]}

ignored-differences-trigger-nothing:
  files: {work/order: "b\na\n", work/comment: "a # old\n", work/space: "  a\n", work/real: "a\n"}
  calls: [state.apply main]
  sls: |
    {% for name, contents, option in [
         ("order", "[a, b]", "ignore_ordering: true"),
         ("comment", "'a # new'", "ignore_comment_characters: '#'"),
         ("space", "a", "ignore_whitespace: true"),
         ("real", "b", "ignore_whitespace: true")] %}
    @WORK@/{{ name }}: {file.managed: [contents: {{ contents }}, {{ option }}]}
    after-{{ name }}: {test.succeed_with_changes: [onchanges: [file: @WORK@/{{ name }}]]}
    {% endfor %}

accumulators:
  files:
    states/list.j2: |
      {% for name, texts in accumulator|dictsort %}{{ name }}: {{ texts|join(",") }}
      {% endfor %}
  sls: |
    @WORK@/list: {file.managed: [source: salt://list.j2, template: jinja]}
    {% for id, name, text in [("a", "hosts", "[x, y]"), ("b", "hosts", "y"), ("c", "ports", "p")] %}
    {{ id }}:
      file.accumulated:
        - name: {{ name }}
        - filename: @WORK@/list
        - text: {{ text }}
        - require_in: [file: @WORK@/list]
    {% endfor %}
    orphan: {file.accumulated: [filename: @WORK@/list, text: z]}

serialize:
  pillar: "app: {b: 1, a: [x, y]}"
  files: {work/old.json: "{}\n"}
  sls: |
    {% set data = '{zone: café, list: [1, {b: null}], n: {yes: true, f: 1.5}, text: "a\\nb"}' %}
    {% set data = data.replace("yes", "y") %}
    @WORK@/a.yaml: {file.serialize: [dataset: {{ data }}]}
    @WORK@/a.json: {file.serialize: [dataset: {{ data }}, serializer: json, mode: 600]}
    @WORK@/old.json: {file.serialize: [dataset: [1], formatter: JSON]}
    @WORK@/u.yaml: {file.serialize: [dataset: {{ data }}, encoding: utf-8]}
    @WORK@/u.json: {file.serialize: [dataset: {{ data }}, formatter: json, encoding: utf-8]}
    @WORK@/p/p.yaml: {file.serialize: [dataset_pillar: app, makedirs: true]}
    @WORK@/scalar.yaml: {file.serialize: [dataset: word]}
    @WORK@/opts.yaml: {file.serialize: [dataset: {a: [1]}, serializer_opts: [explicit_start: true]]}
    @WORK@/opts.json: {file.serialize: [dataset: {a: [1]}, serializer: json, serializer_opts: [indent: 4]]}
    @WORK@/a.ini: {file.serialize: [dataset: {main: {Key: 1}, more: {}}, serializer: configparser]}
    @WORK@/none: {file.serialize: [dataset: {}, create: false]}
    @WORK@/unknown: {file.serialize: [dataset: {}, serializer: nothing]}
    @WORK@/no-data: file.serialize

serialize-merges:
  files:
    work/a.json: '{"keep": 1, "deep": {"a": 1, "b": 2}, "list": [1]}'
    work/a.yaml: "keep: 1\n"
    work/same.yaml: "# a comment\nkeep: 1\n"
    work/broken.json: "{"
  sls: |
    @WORK@/a.json:
      file.serialize:
        - dataset: {deep: {b: 3, c: 4}, list: [2]}
        - serializer: json
        - merge_if_exists: true
    @WORK@/a.yaml: {file.serialize: [dataset: {more: {x: 1}}, merge_if_exists: true]}
    @WORK@/same.yaml: {file.serialize: [dataset: {keep: 1}, merge_if_exists: true]}
    @WORK@/new.yaml: {file.serialize: [dataset: {keep: 1}, merge_if_exists: true]}
    @WORK@/broken.json: {file.serialize: [dataset: {a: 1}, serializer: json, merge_if_exists: true]}
