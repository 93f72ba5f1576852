on-the-id:
  sls: |
    {% set m = salt['match.compound'] %}
    answers:
      file.managed:
        - name: @WORK@/answers
        - contents: |
    {%- for function, target in [
          ('glob', 'web?.*'), ('glob', 'WEB*'), ('glob', 'web[2-9]*'), ('glob', 'web1'),
          ('list', 'db1,web1.example.test'), ('list', 'web1'), ('list', ['a', 'web1.example.test']),
          ('list', 'a, web1.example.test'), ('pcre', 'web\\d'), ('pcre', 'example'), ('pcre', 'web1$'),
        ] %}
            {{ function }} {{ target }} {{ salt['match.' ~ function](target) }}
    {%- endfor %}
            {{ m('db*', 'db7') }} {{ m('L@7,8', minion_id=7) }} {{ m(['web*', 'and', 'not', 'db*']) }}
  calls: [state.apply main]

on-grains-and-pillar:
  config:
    grains:
      roles: [web, Cache]
      tier: 3
      live: true
      site: {dc: ams1, racks: [a1, b2], power: {feed: A}}
      url: http://x.test:80
      users: [{ann: {shell: zsh}}, bob]
      empty: {}
      nothing: null
  pillar: |
    {roles: [web, Cache], tier: 3, site: {dc: ams1, power: {feed: A}}, url: "http://x.test:80"}
  sls: |
    answers:
      file.managed:
        - name: @WORK@/answers
        - contents: |
    {%- for target in [
          'roles:web', 'roles:cache', 'roles:we', 'roles:w*', 'Roles:web', 'roles:0:web', 'roles:1:web',
          'tier:3', 'tier:[12]', 'live:true', 'site:dc', 'site:d?', 'site:dc:ams*', 'site:dc:fra1',
          'site:racks:b2', 'site:power:feed:a', 'site:*:ams1', 'site:*:feed:A', 'site:*:b2', 'site:*:zz',
          'url:http://x.test:80', 'users:ann', 'users:ann:shell:zsh', 'users:bob', 'users:eve',
          'missing:*', 'site:*', 'empty:*', 'nothing:None', '*:ams1', '*:dc:ams1', '*:nowhere',
        ] %}
            {{ target }} {{ salt['match.grain'](target) }} {{ salt['match.pillar'](target) }}
    {%- endfor %}
    {%- for target in ['roles:(db|web)', 'roles:eb', 'roles:CA', 'site:dc:ams\\d$', 'tier:[4-9]', 'url:http:.*:80'] %}
            {{ target }} {{ salt['match.grain_pcre'](target) }} {{ salt['match.pillar_pcre'](target) }}
    {%- endfor %}
            {{ salt['match.grain']('url|http://x*', '|') }} {{ salt['match.pillar']('site/dc/ams1', delimiter='/') }}
  calls: [state.apply main]

compound:
  config:
    grains: {roles: [web], env: prod, url: "a:b", ipv4: [10.1.2.3], ipv6: ["fd00::5"]}
    nodegroups:
      webs: web* and G@env:prod
      named: [db1, web1.example.test]
      words: [G@roles:web, or, db*]
      nested: N@named and not N@dbs
      dbs: L@db1,db2
      pattern: ['web\d']
  pillar: "app: {tier: front}"
  sls: |
    answers:
      file.managed:
        - name: @WORK@/answers
        - contents: |
    {%- for target in [
          '*', 'G@env:prod and G@roles:web', 'G@env:dev or web*', 'not db*',
          'web* not G@env:prod', 'web* or db* and G@env:dev', '( web* or db* ) and G@env:dev',
          'not db* and G@env:dev', 'not ( db* and G@env:dev )', 'db* or not ( ( web* ) )',
          'P@env:(dev|prod)', 'I@app:tier:front', 'J@app:tier:^b', 'L@a,web1.example.test', 'E@^web',
          'G;@url;a:b', 'I/@app/tier/fr*', 'S@10.1.0.0/16', 'S@10.1.2.3', 'S@10.2.0.0/16', 'S@fd00::/64',
          'N@webs', 'N@named', 'N@words', 'N@nested', 'N@dbs', 'N@pattern', 'not N@dbs and web*', 'me@host',
        ] %}
            {{ target }} = {{ salt['match.compound'](target) }}
    {%- endfor %}
  calls: [state.apply main, match.ipcidr 10.1.2.0/24]

choosing-by-target:
  config:
    grains: {env: prod}
  calls:
    - 'match.filter_by ''{"db*": 1, "G@env:prod": 2, "web*": 3}'''
    - 'match.filter_by ''{"db*": 1, "default": {"a": 1}}'' merge=''{"b": 2}'''
    - 'match.filter_by ''{"web*": {"a": [1]}}'' merge=''{"a": [2], "b": 2}'' merge_lists=True'
    - 'match.filter_by ''{"db*": 1, "other": 2}'' default=other'
    - 'match.filter_by ''{"db*": 1}'' minion_id=db7 tgt_type=glob'
    - 'match.filter_by ''{"default": 1, "env:prod": 2}'' tgt_type=grain'
    - 'match.search_by ''{"web": ["web*", "G@env:prod"], "db": ["db*"]}'''
    - 'match.search_by ''{"db": ["db*"]}'''
    - match.ifelse db* one G@env:prod two three
    - match.ifelse False one db* two three
