templates-by-their-path-on-disk:
  calls: ["state.show_sls main"]
  pillar: |
    {% import_yaml "@SITE@/pillar/nets.yaml" as nets %}
    office: {{ nets.office }}
  files:
    pillar/nets.yaml: "office: 192.0.2.0/24\n"
    work/local.jinja: "{% set colour = 'green' %}\n"
    work/part.txt: "part\n"
  sls: |
    {% from "@WORK@/local.jinja" import colour %}
    {% include "@WORK@/absent.txt" ignore missing %}
    seen:
      test.nop:
        - values: [{{ pillar.office }}, {{ colour }}, {% include "@WORK@/part.txt" %}]

sls-names-with-slashes:
  calls: ["state.show_low_sls roles/web", "state.apply roles/web", "state.show_low_sls roles/lone"]
  files:
    states/roles/web/init.sls: |
      include: [.base, .deep.er]
      last {{ sls }}: {test.nop: [require: [sls: roles/web.base]]}
    states/roles/web/base.sls: "{{ sls }} in {{ slspath }}: test.nop"
    states/roles/web/deep/er.sls: "include: [..other]\n{{ sls }}: test.nop"
    states/roles/web/other.sls: "{{ sls }}: test.nop"
    states/roles/lone.sls: "include: [.common]"
    states/common.sls: "{{ sls }}: test.nop"

escaped-addresses:
  files:
    states/faq?.txt: "hello\n"
  sls: |
    @WORK@/one: {file.managed: [source: 'salt://|faq?.txt']}
    @WORK@/two: {file.managed: [source: 'salt://|faq?.txt?saltenv=base']}

pillar-stack:
  calls: ["pillar.get site unmask=True"]
  config:
    grains: {role: till}
    ext_pillar:
      - stack: "@SITE@/pillar/stack/stack.cfg"
      - stack: {"grains:role": {till: "@SITE@/pillar/stack/till.cfg", other: /nowhere.cfg}}
  pillar: "town: Ulm"
  files:
    pillar/stack/stack.cfg: |
      # The first.
      core.yml
      parts/*.yml
      hosts/{{ minion_id }}.yml
      {{ nothing }}
      towns/{{ pillar.town }}.yml
    pillar/stack/till.cfg: "- till.yml"
    pillar/stack/till.yml: "site: {role: {{ __grains__.role }}, saw: {{ stack | length }}}"
    pillar/stack/macros.jinja: "{% macro twice(a) %}{{ a }}{{ a }}{% endmacro %}"
    pillar/stack/core.yml: |
      site:
        last: [a]
        first: [a]
        removed: [a, b]
        replaced: [a]
        kept: {a: 1, list: [1], inner: {a: 1}}
        fewer: {a: 1, b: 2}
        fresh: {a: 1}
        kind: [a]
        text: |
          ends
    pillar/stack/parts/1.yml: |
      site:
        last: [b]
        first: [__: merge-first, b]
        removed: [__: remove, a]
        replaced: [__: overwrite, b]
        kept: {__: merge-first, a: 2, b: 2, list: [2], inner: {a: 2, b: 2}}
        fewer: {__: remove, a: }
        fresh: {__: overwrite, b: {__: overwrite, c: 1}}
        kind: {a: 1}
        new: [__: overwrite, a]
    pillar/stack/parts/2.yml: "site: {last: [c]}"
    pillar/stack/parts/.hidden.yml: "site: {hidden: true}"
    pillar/stack/parts/below/3.yml: "site: {below: true}"
    pillar/stack/towns/Ulm.yml: |
      {% from "macros.jinja" import twice %}
      site:
        so_far: {{ stack.site.last | json }}
        found: {{ __stack__.traverse(stack, "site:kept:a", 0) }}
        called: {{ twice(__salt__["test.echo"]("x")) }}

stored-data:
  calls:
    - data.update colour green
    - data.update size 3
    - data.cas size 4 2
    - data.cas size 4 3
    - data.items
    - data.get [colour,absent]
    - data.get absent 7
    - data.has_key size
    - data.pop size
    - data.keys
    - data.values
    - 'data.dump "{a: [1]}"'
    - data.load
    - data.clear
    - data.items
