scalars:
  calls: &load ["slsutil.renderer salt://t.yaml"]
  files:
    states/t.yaml: |
      numbers: [0644, 0, 00, 008, 0o7, -010, +5, 0x1F, 0b11, 1_000, 22:22, 80:80, 1:30.5, 1.0, 1., .5, 1e3, 1.0e+3, 1.2.3]
      words: [yes, No, ON, off, y, n, true, tRUE, None, null, Null, ~, '']
      dates: [2024-01-31, 2024-01-31 10:00:00, 2024-01-31T10:00:00Z]
      quoted: ['0644', "yes", "\u00e9\t", 'it''s']
      tagged: [!!str 5, !!int '5', !!float 1, !!python/unicode x, !!null '']
      nothing:
      0644: key

blocks:
  calls: *load
  files:
    states/t.yaml: "---\nkept: |+\n  a\n\nclipped: |\n  é\n\nfolded: >-\n  a\n  b\nplain: a\n  b # comment\n...\n"

merge-keys-and-their-order:
  calls: ["slsutil.renderer salt://t.jinja default_renderer=jinja"]
  files:
    states/t.jinja: |
      {% load_yaml as data %}
      one: &one {a: 1, b: 2, c: 3}
      two: &two {d: 4}
      over: {z: 0, <<: *one, a: 9}
      both: {<<: [*one, *two], e: 5}
      {% endload %}
      {{ data }}

refused:
  calls: [state.apply twice, state.apply tab, state.apply documents, state.apply tag, state.apply braces]
  files:
    states/twice.sls: "a: test.nop\na: test.nop"
    states/tab.sls: "a:\n\ttest.nop"
    states/documents.sls: "a: test.nop\n---\nb: test.nop"
    states/tag.sls: "a: {test.nop: [v: !!python/name:os.getcwd '']}"
    states/braces.sls: "#!yaml\na: {test.nop: [v: {{ x }}]}"
