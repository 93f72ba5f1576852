later-files-merge-over-earlier:
  calls: &items [pillar.items unmask=True]
  files: &two-files
    pillar/top.sls: "base: {'*': [one], 'web*': [two], 'db*': [three]}"
    pillar/one.sls: "{app: {port: 80, users: [a, b], deep: {x: 1}}, only: one, kind: {a: 1}}"
    pillar/two.sls: "{app: {users: [b, c], deep: {y: 2}}, kind: text, new: two}"

merge-lists: {calls: *items, files: *two-files, config: {pillar_merge_lists: true}}
strategy-recurse: {calls: *items, files: *two-files, config: {pillar_source_merging_strategy: recurse}}
strategy-overwrite: {calls: *items, files: *two-files, config: {pillar_source_merging_strategy: overwrite}}
strategy-aggregate: {calls: *items, files: *two-files, config: {pillar_source_merging_strategy: aggregate}}
strategy-none: {calls: *items, files: *two-files, config: {pillar_source_merging_strategy: none}}

top-order-globs-and-missing-files:
  calls: *items
  files:
    pillar/top.sls: |
      base:
        'web*': [order: 2, late]
        '*': ['parts.*', empty]
        'G@id:web*': [ignore_missing: true, nothing]
    pillar/late.sls: "winner: late"
    pillar/empty.sls: ""
    pillar/parts/a.sls: "{winner: a, a: '{{ sls }} {{ grains.id }}'}"
    pillar/parts/b.sls: "{winner: b, b: 2}"

includes:
  calls: *items
  files: &includes
    pillar/top.sls: "base: {'*': [app]}"
    pillar/app/init.sls: |
      include:
        - .near
        - far
        - user:
            defaults: {who: ann}
            key: people:first
      winner: own
    pillar/app/near.sls: "{include: [app], winner: near, near: 1}"
    pillar/far.sls: "{winner: far, far: 1}"
    pillar/user.sls: "name: {{ who }}"

includes-override: {calls: *items, files: *includes, config: {pillar_includes_override_sls: true}}

environments:
  config: &environments {pillar_roots: {base: ['@SITE@/base'], dev: ['@SITE@/dev']}}
  files: &trees
    base/top.sls: "base: {'*': [data]}"
    base/data.sls: "{from: base, base: 1}"
    dev/top.sls: "dev: {'*': [data]}"
    dev/data.sls: "{from: dev, dev: 1}"
    states/main.sls: "'{{ pillar | json }}': test.nop"
  calls: [pillar.items unmask=True, state.apply main]

pillarenv: {config: {<<: *environments, pillarenv: base}, files: *trees, calls: *items}
unknown-pillarenv: {config: {<<: *environments, pillarenv: nothing}, files: *trees, calls: *items}

pillarenv-from-saltenv:
  config:
    <<: *environments
    saltenv: dev
    pillarenv_from_saltenv: true
    file_roots: {dev: ['@SITE@/states']}
  files: *trees
  calls: [state.apply main]

override-from-the-command-line:
  pillar: "{app: {port: 80, name: web}, seen: '{{ pillar.get('given', 'no') }}'}"
  sls: "a: {file.managed: [name: '@WORK@/a', contents: '{{ pillar | json }}']}"
  calls:
    - state.apply main pillar='{"app":{"port":8080},"given":"yes"}'
    - pillar.items pillar='{"app":{"port":1}}' unmask=True
    - state.apply main pillar=text

look-ups:
  pillar: |
    app: {port: 80, users: [ann, {bob: {uid: 2}}], 1: one, empty: null, 'a:b': colon}
    role: web
  config: {grains: {role: grain, app: {grain: 1}}, own_option: {a: 1}}
  calls:
    - pillar.get app:port unmask=True
    - pillar.get app:users:bob:uid unmask=True
    - pillar.get app:users:0 unmask=True
    - pillar.get app:1 unmask=True
    - pillar.get app:empty default=x unmask=True
    - pillar.get nothing unmask=True
    - pillar.get app/a:b delimiter=/ unmask=True
    - pillar.get app default='{"port":1,"more":2}' merge=True unmask=True
    - pillar.get app:users default='[zed]' merge=True unmask=True
    - pillar.item role app:port nothing unmask=True
    - pillar.ls
    - pillar.keys app:users:bob
    - pillar.raw app
    - pillar.filter_by '{"w*":{"a":1},"default":{"a":2}}' role merge='{"b":3}'
    - config.get role
    - config.get own_option:a
    - config.get nothing fallback
    - config.option own_option

config-get-in-templates:
  pillar: "{app: {port: 80, from: pillar}, role: pillar}"
  config: {grains: {role: grain, app: {from: grain}}}
  calls: [state.apply main]
  sls: |
    a:
      file.managed:
        - name: '@WORK@/a'
        - contents: |
            {{ salt['config.get']('app:port') }} {{ salt['config.get']('role', omit_grains=True) }}
            {{ salt['config.get']('app', merge='recurse') | json }}
            {{ salt['config.get']('app', merge='overwrite') | json }}
            {% do salt['pillar.get']('app').update(port=1) %}{{ pillar.app.port }}

a-broken-pillar-stops-the-run:
  pillar: "a: {{ nothing }}"
  sls: "a: {file.managed: [name: '@WORK@/a']}"
  calls: [state.apply main, state.apply main --retcode-passthrough]

a-missing-pillar-file-stops-the-run:
  files: {pillar/top.sls: "base: {'*': [nothing]}"}
  sls: "a: {file.managed: [name: '@WORK@/a']}"
  calls: [state.apply main --retcode-passthrough]

from-commands:
  pillar: "{winner: roots, roots: 1, seen: '{{ pillar.get('yaml', 'no') }}'}"
  files: &outputs
    work/web1.example.test.yaml: "{winner: yaml, yaml: 1}"
    work/data.json: '{"json": {"a": [1, null]}}'
  config:
    ext_pillar: &commands
      - cmd_yaml: cat @WORK@/%s.yaml
      - cmd_json: cat @WORK@/data.json
  calls: [pillar.raw]

external-first:
  pillar: "{winner: roots, seen: '{{ pillar.get('yaml', 'no') }}'}"
  files: *outputs
  config: {ext_pillar: *commands, ext_pillar_first: true}
  calls: *items

from-a-file-tree:
  files:
    tree/hosts/web1.example.test/keys/one: "first\n"
    tree/hosts/web1.example.test/keys/two.pem: "second\n"
    tree/hosts/other/keys/three: third
  config:
    ext_pillar: [file_tree: {root_dir: '@SITE@/tree', keep_newline: ['keys/*.pem']}]
  sls: |
    @WORK@/one: {file.managed: [contents_pillar: 'keys:one', contents_newline: false]}
    @WORK@/two: {file.managed: [contents_pillar: 'keys:two.pem', contents_newline: false]}
  calls: [state.apply main]

the-mine-answers-locally:
  config:
    mine_functions:
      test.version: []
      greeting: [mine_function: test.echo, hello]
      named: {mine_function: test.echo, text: hi}
  sls: |
    {% do salt['mine.update']() %}
    a:
      file.managed:
        - name: '@WORK@/a'
        - contents: |
            {{ salt['mine.get']('*', 'test.version') | json }}
            {{ salt['mine.get']('web*', 'greeting') | json }}
            {{ salt['mine.get']('G@id:web*', 'named', tgt_type='compound') | json }}
            {{ salt['mine.get']('db*', 'greeting') | json }}
            {{ salt['mine.get']('*', 'nothing') | json }}
  calls: [state.apply main]

an-excluded-external-pillar:
  calls: [pillar.items unmask=True]
  config:
    ext_pillar: [cmd_yaml: 'echo "a: 1"', cmd_json: "echo '{\"b\": 2}'"]
    exclude_ext_pillar: [cmd_yaml]

an-empty-item-in-the-top-file:
  calls: [pillar.items unmask=True]
  files:
    pillar/top.sls: "base:\n  '*':\n    -\n    - a\n"
    pillar/a.sls: 'x: 1'

the-mine-lasts-between-calls:
  pillar: 'mine_functions: {greeting: [mine_function: test.echo, hello]}'
  calls:
    - mine.get '*' greeting
    - mine.update
    - mine.get '*' greeting
    - mine.send extra mine_function=test.echo text=more
    - mine.get '*' extra
    - mine.delete greeting
    - mine.get '*' greeting
    - mine.update
    - mine.get '*' greeting
    - mine.get '*' extra
    - mine.flush
    - mine.get '*' extra
