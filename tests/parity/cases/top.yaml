every-kind-of-target:
  config:
    grains: {env: production, roles: [web, db], ipv4: [10.1.2.3]}
    nodegroups: {fronts: 'web* and G@env:production'}
  pillar: "tier: {name: gold}"
  calls: [state.show_top]
  files:
    states/top.sls: |
      base:
        '*': [all]
        'db*': [not-glob]
        'web?.example.test': [glob]
        'web1.example.test,db1': [match: list, list]
        'web\d\..*': [match: pcre, pcre]
        'roles:db': [match: grain, grain]
        'env:prod.*': [match: grain_pcre, grain-pcre]
        'tier:name:gold': [match: pillar, pillar]
        '10.1.0.0/16': [match: ipcidr, ipcidr]
        '10.2.0.0/16': [match: ipcidr, not-ipcidr]
        fronts: [match: nodegroup, nodegroup]
        'G@env:production and not G@roles:cache': [compound]
        'G@env:staging or I@tier:name:silver': [match: compound, not-compound]

highstate:
  calls: [state.apply, state.highstate whitelist=b, state.show_highstate, state.show_states, state.top other.sls]
  files:
    states/top.sls: |
      base:
        '*': [b, a]
        {{ grains['id'] }}: [b, 'extra.*']
    states/other.sls: "base: {'*': [a]}"
    states/a.sls: "a: test.nop"
    states/b.sls: "b: test.nop"
    states/extra/two.sls: "two: test.nop"
    states/extra/one.sls: "one: test.nop"

no-top-file:
  calls: [state.apply, state.apply --retcode-passthrough, state.show_top, state.show_lowstate]

no-match:
  calls: [state.apply]
  files: {states/top.sls: "base: {'db*': [main]}"}

missing-sls:
  calls: [state.apply]
  sls: "a: {file.managed: [name: '@WORK@/a']}"
  files: {states/top.sls: "base: {'*': [main, nothing]}"}

top-includes:
  calls: [state.show_top]
  files:
    states/top.sls: "{include: [more], base: {'*': [a]}}"
    states/more.sls: "base: {'web*': [b]}"

several-environments:
  config: &environments
    file_roots:
      base: ['@SITE@/base']
      dev: ['@SITE@/dev', '@SITE@/base']
      qa: ['@SITE@/qa']
  files: &trees
    base/top.sls: "{base: {'*': [common]}, dev: {'*': [app]}}"
    dev/top.sls: "{dev: {'*': [from-dev]}, base: {'*': [from-dev]}}"
    qa/top.sls: "qa: {'*': [app]}"
    base/common.sls: "common: {file.managed: [name: '@WORK@/common', source: 'salt://text']}"
    base/text: base
    dev/text: dev
    qa/text: qa
    dev/from-dev.sls: "from-dev: test.nop"
    dev/app.sls: |
      own: {file.managed: [name: '@WORK@/{{ saltenv }}', source: 'salt://text']}
      by-url: {file.managed: [name: '@WORK@/url', source: 'salt://text?saltenv=qa']}
      by-argument: {file.managed: [name: '@WORK@/argument', source: 'salt://text', saltenv: base]}
    qa/app.sls: "{include: [base: common], in-qa: test.nop}"
  calls:
    - state.show_top
    - state.apply
    - state.apply saltenv=dev
    - state.apply common saltenv=dev
    - state.apply app saltenv=nothing

merge-all-top-files:
  config: {<<: *environments, top_file_merging_strategy: merge_all}
  files: *trees
  calls: [state.show_top]

same-environment-top-files:
  config: {<<: *environments, top_file_merging_strategy: same}
  files: *trees
  calls: [state.show_top]

one-top-file:
  config: {<<: *environments, state_top_saltenv: base}
  files: *trees
  calls: [state.show_top]

pinned-environment:
  config: {<<: *environments, saltenv: qa}
  files: *trees
  calls: [state.show_top, state.apply app]

sls-from-another-environment:
  config: *environments
  files:
    base/top.sls: "base: {'*': [qa: app]}"
    qa/app.sls: "in-qa: test.nop"
  calls: [state.apply]
