file-and-sls-variables:
  calls: ["state.show_sls top_level,a.b,a.c"]
  files:
    states/top_level.sls: &variables |
      {{ sls }}:
        test.nop:
          - seen: {{ [sls, saltenv, tplfile, tpldir, tpldot, slspath, sls_path, slsdotpath, slscolonpath, opts['__cli'], opts.id, opts.get('test')] | json }}
    states/a/b/init.sls: *variables
    states/a/c.sls: *variables

what-an-import-sees:
  calls: &show ["state.show_sls app"]
  pillar: "key: value"
  files:
    states/lib/deep/where.jinja: |
      {% set where = [tpldir, tplfile, tpldot, sls, slspath, grains.id, pillar.key, salt['test.echo']('x'), mine is defined] %}
      {% macro dir() %}{{ tpldir }}{% endmacro %}
    states/lib/where.yaml: "where: {{ [tpldir, tplfile, mine is defined] }}"
    states/lib/part.sls: "    - included: {{ [tpldir, mine] }}"
    states/app/init.sls: |
      {% set mine = 1 %}
      {% from 'lib/deep/where.jinja' import where as plain, dir %}
      {% from 'lib/deep/where.jinja' import where as shared with context %}
      {% import_yaml 'lib/where.yaml' as data %}
      {% import_yaml 'lib/where.yaml' as data_with_context with context %}
      seen:
        test.nop:
          - values: {{ [plain, shared, data, data_with_context, dir(), tpldir] | json }}
      {% include 'lib/part.sls' %}
      {% include 'missing.sls' ignore missing %}

relative-imports:
  calls: *show
  files:
    states/app/near.jinja: "{% set near = [tpldir, tplfile, tpldot] %}"
    states/app/sub/below.yaml: "[{{ tpldir }}, {{ tplfile }}]"
    states/up.json: '{"up": "{{ tpldir }}"}'
    states/app/init.sls: |
      {% from './near.jinja' import near %}
      {% import_yaml './sub/below.yaml' as below %}
      {% import_json '../up.json' as up %}
      seen:
        test.nop:
          - values: {{ [near, below, up] | json }}

tags:
  calls: *show
  files:
    states/app/text.txt: "two\nlines {{ 1 + 1 }}\n"
    states/app/empty.yaml: ""
    states/app/aliases.yaml: "a: &x {k: 1}\nb: *x"
    states/app/counter.jinja: "{% set calls = [] %}"
    states/app/init.sls: |
      {% import_text 'app/text.txt' as text %}
      {% import_yaml 'app/empty.yaml' or {} as empty %}
      {% import_yaml 'app/aliases.yaml' as first %}
      {% do first.a.update(k=2) %}
      {% import_yaml 'app/aliases.yaml' as second %}
      {% from 'app/counter.jinja' import calls %}{% do calls.append(1) %}
      {% from 'app/counter.jinja' import calls as again %}
      {% load_yaml as loaded %}
      {% for n in range(5) %}{% if n == 1 %}{% continue %}{% elif n == 3 %}{% break %}{% endif %}
      k{{ n }}: {{ n }}
      {% endfor %}
      {% endload %}
      {% load_json as from_json %}{"a": {{ loaded.k2 }}}{% endload %}
      {% load_text as raw %} a {{ 1 }} {% endload %}
      {% profile as 'timed' %}{% set inside = 1 %}{% endprofile %}
      # {% set on_a_comment_line = 1 %}
      {% with scoped = 2 %}
      seen:
        test.nop:
          - values: {{ [text, empty, first, second, again, loaded, from_json, raw, inside, on_a_comment_line, scoped] | json }}
      {% endwith %}

the-usual-map:
  calls: *show
  pillar: "app: {lookup: {port: 81}, extra: [b]}"
  config: {grains: {os_family: Plan9}}
  files:
    states/app/defaults.yaml: "app: {port: 80, pkg: app, extra: [a], mode: 0640}"
    states/app/osfamilymap.yaml: "Plan9: {pkg: app9}\nDebian: {pkg: other}"
    states/app/map.jinja: |
      {%- set tplroot = tpldir.split('/')[0] %}
      {%- import_yaml tplroot ~ '/defaults.yaml' as defaults %}
      {%- import_yaml tplroot ~ '/osfamilymap.yaml' as families %}
      {%- set config = salt['config.get'](tplroot, default={}) %}
      {%- set merged = salt['grains.filter_by'](defaults, default=tplroot,
            merge=salt['grains.filter_by'](families, grain='os_family', merge=config.lookup)) %}
      {%- set app = salt['grains.filter_by']({'d': merged}, default='d', merge=config) %}
    states/app/init.sls: |
      {%- from tpldir ~ '/map.jinja' import app with context %}
      seen:
        test.nop:
          - app: {{ app | json }}
          - printed: {{ app }}

functions-and-grains:
  calls: *show
  config: {grains: {role: web, nested: {b: 1, a: 2}}}
  files:
    states/app.sls: |
      {% set name = 'test.' ~ 'echo' %}
      seen:
        test.nop:
          - calls: {{ [salt.test.echo('a'), salt[name]('b'), salt.test['echo']('c'), salt.get(name)('d')] }}
          - known: {{ ['test.echo' in salt, 'test.nothing' in salt, 'no.thing' in salt, salt['no.thing'] is defined, salt.nothing is defined] }}
          - grains: {{ [grains.role, grains['role'], grains.get('no', 1), 'role' in grains, grains is mapping, grains.no is defined] }}
          - whole: {{ [(grains | tojson | load_json).role, 'role: web' in grains | yaml, grains | traverse('nested:a'), grains.copy().role] }}
      {% set salt = {'rebound': true} %}
          - rebound: {{ salt.rebound }}

order-of-keys-in-dumps:
  pillar: "p: {z: 1, a: {z: 1, a: 2}}"
  config: {grains: {g: {z: 1, a: 2}}}
  calls: ["state.apply main"]
  ignore: [diff]
  files:
    states/d.yaml: "{z: 1, a: 2}"
    states/t.jinja: |
      {% import_yaml 'd.yaml' as d %}
      {{ pillar.p | yaml }} {{ salt['pillar.get']('p') | yaml }} {{ salt['config.get']('p') | yaml }}
      {{ salt['pillar.get']('p', {'m': 1}, merge=True) | yaml }}
      {{ d | yaml }} {{ given | yaml }} {{ given | tojson }} {{ given }}
      {{ salt.slsutil.renderer('salt://d.yaml') | yaml }}
      {{ salt.slsutil.serialize('yaml', given) }}
  sls: |
    @WORK@/out:
      file.managed:
        - source: salt://t.jinja
        - template: jinja
        - context: {given: {z: 1, a: {z: 1, a: 2}}}

managed-file-variables:
  calls: ["state.apply app"]
  ignore: [diff]
  files:
    states/app/files/near.jinja: "near"
    states/app/files/t.jinja: |
      {{ source }} {{ name }} {{ saltenv }} {{ opts['__cli'] }}
      {{ [tpldir | d('-'), tplfile | d('-'), sls | d('-'), slspath | d('-'), tpldot | d('-')] }}
    states/app/init.sls: |
      @WORK@/out:
        file.managed:
          - source: salt://app/files/t.jinja
          - template: jinja

line-ends-in-managed-files:
  calls: ["state.apply main"]
  ignore: [diff]
  files:
    states/crlf: "a\r\n{{ 1 }}\r\n"
    states/crlf-no-tags: "a\r\nb\r\n"
    states/bom: "\uFEFFé {{ 1 }}\n"
    states/no-newline: "{{ 1 }}"
    states/two-newlines: "{{ 1 }}\n\n"
    states/trimmed: "a\n{%- if true -%}\nb\n{%- endif -%}\n"
    states/empty: ""
    states/header: "#jinja2: {\"trim_blocks\": true, \"variable_start_string\": \"<<\", \"variable_end_string\": \">>\"}\n{% if 1 %}\n<< 1 >> {{ x }}\n{% endif %}\n"
    states/binary: !!binary "/wD+AHt7IHggfX0="
  sls: |
    {% for name in ['crlf', 'crlf-no-tags', 'bom', 'no-newline', 'two-newlines', 'trimmed', 'empty', 'header', 'binary'] %}
    @WORK@/{{ name }}:
      file.managed:
        - source: salt://{{ name }}
        - template: jinja
    {% endfor %}

options-for-sls-and-for-files:
  calls: ["state.apply main"]
  ignore: [diff]
  config:
    jinja_sls_env: {line_statement_prefix: '%'}
    jinja_env: {trim_blocks: true, lstrip_blocks: true, keep_trailing_newline: true}
  files:
    states/t: "  {% if true %}\n% kept\n  {% endif %}\nend\n"
  sls: |
    % for name in ['a', 'b']
    @WORK@/{{ name }}:
      file.managed:
        - source: salt://t
        - template: jinja
    % endfor

undefined-allowed:
  calls: *show
  config: {allow_undefined: true}
  files:
    states/app.sls: "seen: {test.nop: [value: 'a{{ nothing }}b']}"

errors-stop-the-run:
  calls:
    - state.apply undefined
    - state.apply in_json
    - state.apply function
    - state.apply raised
    - state.apply import
    - state.apply private
  files:
    states/undefined.sls: "a: {test.nop: [v: '{{ pillar.nothing }}']}"
    states/in_json.sls: "a: {test.nop: [v: {{ [nothing] | json }}]}"
    states/function.sls: "a: {test.nop: [v: '{{ salt['no.thing']() }}']}"
    states/raised.sls: "{{ raise('stop') }}"
    states/import.sls: "{% import_yaml 'missing.yaml' as x %}"
    states/private.sls: "a: {test.nop: [v: \"{{ ''.__class__ }}\"]}"
