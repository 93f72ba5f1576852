seeded-random-values:
  calls:
    - random.seed 1000
    - random.seed 60 hash=backup
    - random.rand_int 1 1000 seed=web
    - random.sample '[a, b, c, d, e]' 2 seed=web
    - random.shuffle '[a, b, c, d, e]' seed=web
    - random.hash text md5
    - random.str_encode text
    - random.shadow_hash salty secret

release-names:
  calls: [slsutil.renderer salt://main.sls]
  sls: |
    {% for name in ['Carbon', 'Sulfur', 'Argon', 'Potassium', 'Nothing'] %}
    {{ name }}:
      {% for question in ['get_release_number', 'equal', 'greater_than', 'less_than'] %}
      - {{ salt['salt_version.' ~ question](name) | json }}
      {% endfor %}
    {% endfor %}

map-files-by-hand:
  calls:
    - jinja.load_map app/map.jinja app
    - jinja.import_yaml app/defaults.yaml
    - jinja.import_json app/defaults.json
  pillar: 'app: {port: 8080}'
  files:
    states/app/defaults.yaml: '{port: {{ 8 * 10 }}, user: www}'
    states/app/defaults.json: '{"port": 80}'
    states/app/map.jinja: |
      {% import_yaml 'app/defaults.yaml' as defaults %}
      {% set app = salt['pillar.get']('app', defaults, merge=True) %}

keys-of-a-master-on-this-host:
  calls: [minion.list]
  config: {pki_dir: /pki/minion}
  files:
    root/pki/master/minions/Web: key
    root/pki/master/minions/db: key
    root/pki/master/minions/.hidden: key
    root/pki/master/minions_pre/new: key

files-of-the-pillar:
  calls: [pillar.file_exists data.sls, pillar.file_exists data.sls base, pillar.items unmask=True]
  pillar: "found: {{ [salt['pillar.file_exists']('top.sls'), salt['pillar.file_exists']('no.sls')] }}"

waiting-for-an-answer:
  calls: [state.apply main test=True, state.apply main]
  sls: |
    later: {cmd.run: [name: 'sleep 0.3; touch @WORK@/ready', parallel: true]}
    appears:
      loop.until_no_eval:
        - {name: file.file_exists, expected: true, args: ['@WORK@/ready'], period: 0.05}
    compared:
      loop.until_no_eval:
        - {name: test.echo, kwargs: {text: abc}, compare_operator: contains, expected: b}
    evaluated:
      loop.until:
        - {name: test.arg, m_args: [3], condition: "m_ret['args'][0] > 2"}
    never:
      loop.until:
        - {name: test.false, condition: m_ret, timeout: 0.1, period: 0.05}
    unknown: {loop.until: [name: no.such, condition: m_ret]}

syncing-modules:
  calls: [state.apply main test=True, state.apply main]
  sls: |
    all: {saltutil.sync_all: [refresh: true]}
    grains: saltutil.sync_grains

options-that-trees-read:
  calls: [slsutil.renderer salt://main.sls]
  root: true
  pillar: 'user: shadowed'
  config: {master_port: 4600}
  sls: |
    {% for key in ['user', 'master_port', 'master_type', 'transport', 'ipv6', '__cli', '__role'] %}
    {{ key }}: {{ [opts[key], salt['config.get'](key)] | json }}
    {% endfor %}
    folders: {{ [opts.pki_dir, opts.sock_dir, opts.extension_modules] | json }}
    through-grains: {{ salt['config.get']('grains:id') }}

stray-keywords-of-a-command:
  calls: [slsutil.renderer salt://main.sls]
  sls: "said: {{ salt['cmd.run']('echo a', quietly=True) }}"

updating-an-empty-mine:
  calls: [state.apply main]
  sls: 'mine.update: module.run'

options-in-a-managed-file:
  calls: [state.apply main, saltutil.clear_cache]
  files: {states/t: "{{ opts.get('saltenv') }} {{ opts.config_dir }} {{ opts.cachedir is string }}"}
  sls: "'@WORK@/a': {file.managed: [source: 'salt://t', template: jinja]}"
