a-waiting-parallel-state-holds-up-no-other:
  calls: [state.apply main]
  sls: |
    slow:
      cmd.run:
        - name: until test -e @WORK@/go; do sleep 0.05; done; echo slow >>@WORK@/log
        - timeout: 60
        - parallel: true
    second: {cmd.run: [name: echo second >>@WORK@/log, parallel: true, require: [slow]]}
    release: {cmd.run: [name: echo release >>@WORK@/log; touch @WORK@/go]}

a-parallel-result-says-so:
  calls: [marks.of main]
  sls: |
    apart: {test.nop: [parallel: true]}
    inline: test.nop
  files:
    states/_modules/marks.py: |
      def of(sls):
          results = __salt__["state.apply"](sls)
          return {it["__id__"]: it.get("__parallel__") for it in results.values()}
  config: {module_dirs: ["@SITE@/states/_modules"]}

a-run-is-requested-and-then-started:
  sls: |
    note: {file.managed: [name: "@WORK@/note", contents: "{{ pillar.get('word', 'none') }}"]}
  ignore: [test_run, kwargs]
  calls:
    - state.check_request
    - 'state.request main pillar="{word: asked}"'
    - state.check_request
    - state.clear_request other
    - state.run_request
    - state.check_request
    - state.run_request
    - state.request main name=later
    - state.check_request later
    - state.clear_request later
    - state.run_request later
    - state.clear_request

a-missing-pillar-key-is-a-key-error:
  config: {pillar_raise_on_missing: true, module_dirs: ["@SITE@/states/_modules"]}
  calls: [careful.read, pillar.get absent]
  files:
    states/_modules/careful.py: |
      def read():
          try:
              return __salt__["pillar.get"]("absent")
          except KeyError:
              return "caught"

functions-for-trying-things-out:
  config: {test.foo: bar}
  calls:
    - test.conf_test
    - slsutil.renderer salt://main.sls
    - test.deprecation_warning
    - test.raise_exception ValueError wrong
    - test.raise_exception salt.exceptions.CommandExecutionError wrong
    - test.raise_exception salt.exceptions.CommandNotFoundError
    - test.raise_exception NoSuchError
    - test.raise_exception dict
  sls: |
    collatz: {{ salt['test.collatz'](6)[0] | map('int') | list }}
    fib: "{{ (salt['test.fib'](7) | string)[:4] }}"
    folders: {{ ['cachedir', 'pki_dir'] | select('in', salt['test.get_opts']()) | list }}

schemes-of-a-source:
  calls:
    - config.valid_fileproto salt://a
    - config.valid_fileproto HTTPS://localhost/a
    - config.valid_fileproto s3://a
    - config.valid_fileproto gopher://a
    - config.valid_fileproto /srv/a
    - config.valid_fileproto file

a-bare-module-name-lists-its-functions:
  config: {module_dirs: ["@SITE@/states/_modules"]}
  ignore: ['kettle.*']
  calls: [kettle, kettle.fry]
  files:
    states/_modules/kettle.py: |
      def boil():
          """Heat the water."""

      def pour():
          """Fill a cup."""

a-lone-state-is-in-no-sls:
  config: {module_dirs: ["@SITE@/states/_modules"]}
  calls: [origins.find]
  files:
    states/_modules/origins.py: |
      def find():
          runs = [
              __salt__["state.single"]("test.nop", "one"),
              __salt__["state.high"]({"two": {"test": ["nop"]}}),
          ]
          return [result["__sls__"] for run in runs for result in run.values()]

a-map-in-a-deeper-folder-finds-its-neighbours:
  calls: [jinja.load_map shop/till/map.jinja till, jinja.import_yaml shop/till/where.yaml]
  files:
    states/shop/till/defaults.yaml: 'port: 80'
    states/shop/till/where.yaml: 'folder: "{{ tpldir }}"'
    states/shop/till/map.jinja: |
      {% set folder = tpldir %}
      {% import_yaml folder.split('/')[0] ~ '/defaults.yaml' as defaults %}
      {% set till = {'folder': folder, 'port': defaults.port} %}
