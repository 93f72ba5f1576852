serializers:
  calls: &render ["slsutil.renderer salt://t.jinja default_renderer=jinja"]
  files:
    states/t.jinja: |
      {% set d = {'b': [1, 2.5, None, True], 'a': {'é': "it's <x> & y", 'n': 'l1\nl2'}, 'c': '0644'} %}
      {{ d | json }} {{ d | json(sort_keys=False, indent=2) }} {{ d | tojson }} {{ d | tojson(1, sort_keys=True) }}
      {{ d | yaml }} {{ d | yaml(False) }} {{ d | yaml(None) }} {{ d | python }}
      {{ 'text' | yaml }} {{ 'yes' | yaml }} {{ 5 | yaml }} {{ None | yaml }} {{ '' | yaml }} {{ (1, 2) | yaml }}
      {{ range(60) | list | yaml }} {{ ('word ' * 40) | yaml }} {{ d.keys() | yaml }}
      {{ odict([('z', 1), ('a', 2)]) | yaml }} {{ odict([('z', 1), ('a', 2)]) | json }}
      {% set shared = [1] %}{{ {'x': shared, 'y': shared} | yaml }}
      {{ d | dict_to_sls_yaml_params }} {{ d | dict_to_sls_yaml_params(flow_style=True) }}
      {% for v in ['a"b\'c\né', 1, 1.5, True, None, 'yes', ''] %}
      [{{ v | yaml_encode }}] [{{ v | yaml_dquote }}] [{{ v | yaml_squote }}]
      {% endfor %}
      {{ {'root': {'id': 1, 'item': [{'k': 'u'}, {'k': 'v'}], 'sub': {'x': '<'}}} | xml }}
      {{ {'tag': 'text'} | xml }}
      {{ 'a: 0644' | load_yaml }} {{ '{"a": [1]}' | load_json }} {{ 'x' | load_text }} {{ '' | load_yaml }}
      {{ {'m': [{'n': 'a', 's': 1}, {'n': 'b', 's': 2}]} | json_query('m[?s==`2`].n') }}
      {{ ['+--+', '| id | name |', '+--+', '| 7 | root |', '+--+'] | mysql_to_dict('name') }}

printing:
  calls: *render
  files:
    states/t.jinja: |
      {{ {'a': 'x\ny', 'b': [{'c': 'tab\there'}, 'l\nm'], 1: None, 't': (1, {'u': "it's"})} }}
      {{ odict([('z', 1), ('a', odict())]) }} {{ [odict(a=1)] }} {{ (1,) }} {{ [] }} {{ {} }} {{ None }}
      {{ 'é' }} {{ ['é'] }} {{ 'x' ~ {'a': 1} }} {{ 1.0 }} {{ 'x' | to_bytes }}

strings:
  calls: *render
  files:
    states/t.jinja: |
      {{ 'abcdef' | regex_search('C(.)(.)', ignorecase=True) }} {{ 'abc' | regex_search('b') }} {{ 'abc' | regex_search('x') }}
      {{ 'abc' | regex_match('b') }} {{ 'abc' | regex_match('(a)') }} {{ 'a.b*' | regex_escape }}
      {{ 'a\nb' | regex_replace('^', '# ', multiline=True) }} {{ 'a b' | regex_replace('(\\w) (\\w)', '\\2\\1') }}
      {{ "it's" | quote }} [{{ 'x' | skip }}] {{ 'abc' is match('A', ignorecase=True) }} {{ 'abc' is match('b') }}
      {{ ['yes', 'True', '1', 'on', 'no', 1, 0, -1, None, [1], [], {'a': 1}, 1.5, (1,), True] | map('to_bool') | list }}
      {{ ['5', '5.5', 'x', 5.5] | map('to_num') | list }} {{ '7' | str_to_num }} {{ ['ff', '0xF', 'g', 1] | map('is_hex') | list }}
      {{ 'a b' | contains_whitespace }} {{ 'ab' | contains_whitespace }}
      {{ ['1K', '1.5 MiB', '2GB', '10', 10, '3 b', 'x', '1 parsec', ''] | map('human_to_bytes') | list }}
      {{ '2kb' | human_to_bytes(handle_metric=True) }} {{ 2 | human_to_bytes('M') }}
      {{ 'web1' | check_whitelist_blacklist(whitelist=['web*']) }} {{ 'web1' | check_whitelist_blacklist(['w.*'], 'web\\d') }}
      {{ 'db' | check_whitelist_blacklist(blacklist=['web*']) }} {{ 'db' | check_whitelist_blacklist }}
      {{ ['camelCase', 'HTTPServerError', 'a1B', 'ABC'] | map('to_snake_case') | list }}
      {{ 'snake_case_x' | to_camelcase }} {{ 'snake_case' | to_camelcase(uppercamel=True) }}
      {{ 1040814000 | strftime('%Y') }} {{ '1040814000' | date_format('%Y-%m') }} {{ '2002/12/25' | strftime }}
      {{ '2002-12-25 10:30:00' | strftime('%d %H:%M') }} {{ '25 December 2002' | strftime }}
      {{ None | strftime | length }} {{ 'now' | strftime | length }}
      {{ 'a,b' | method_call('split', ',') }} {{ 'a' | method_call('nothing') }}
      {{ 'a\n\nb' | indent(2) }} {{ 'a\nb' | indent(2, true) }}
      {{ '/etc/' | path_join('/a', '../b') }} {{ 'a' | path_join }}

lists:
  calls: *render
  files:
    states/t.jinja: |
      {{ 'a' | sequence }} {{ ['a'] | sequence }} {{ {'a': 1} | sequence }} {{ None | sequence }}
      {{ [[], (), 'a', {}, 1] | map('is_list') | list }} {{ [[], (), 'a', {}, 1] | map('is_iter') | list }}
      {{ [] is list }} {{ 'a' is list }} {{ 1 is equalto(1) }}
      {{ ['a', 'B'] | min }} {{ ['a', 'B'] | max }} {{ [1, 2] | avg }} {{ 3 | avg }}
      {{ [2, 1, 2, {'a': 1}, {'a': 1}] | unique }} {{ (1, 1) | unique }} {{ ['a', 'A'] | unique }}
      {{ [1, 2, 2] | union([3, 2]) }} {{ [1, 2, 2] | intersect([3, 2]) }} {{ [1, 2, 1] | difference([3, 2]) }}
      {{ [1, 2] | symmetric_difference([3, 2]) }} {{ (1, 2) | union((3,)) }} {{ ['a', 'b'] | difference({'a': 1}) }}
      {{ [1, 2] | compare_lists([2, 3]) }} {{ [1] | compare_lists([1]) }}
      {{ [1, 0, 1] | exactly_n_true(2) }} {{ [1, 0, 1] | exactly_one_true }} {{ 'b' | substring_in_list(['abc']) }}
      {{ ['b', 'A', 'c'] | sorted_ignorecase }}
      {{ [1, [2, [3, None]], 'null'] | flatten }} {{ [1, [2, [3]]] | flatten(1) }} {{ [None, [1]] | flatten(preserve_nulls=True) }}
      {{ [1, 2] | zip('ab') | list }} {{ [1, 2] | zip_longest('a', fillvalue='-') | list }} {{ [1, 2] | product('a') | list }}
      {{ 'abc' | compress([1, 0, 1]) | list }} {{ [1, 2] | permutations | list }} {{ 'abc' | combinations(2) | list }}
      {{ 'ab' | combinations_with_replacement(2) | list }} {{ ['a', 1] | json_encode_list }} {{ {'a': ['b']} | json_encode_dict }}
      {{ range(9) | list | random_sample(3, seed='a') }} {{ range(5) | list | random_shuffle(seed='web1') }}

mappings:
  calls: *render
  files:
    states/t.jinja: |
      {% set d = {'a': {'b': [5, {'c': 6}], 80: 'web'}} %}
      {{ d | traverse('a:b:0') }} {{ d | traverse('a:b:c') }} {{ d | traverse('a:80') }} {{ d | traverse('a:x', 'no') }}
      {{ d | traverse('a/b', delimiter='/') }} {{ d | traverse(['a', 80]) }} {{ None | traverse('a') }}
      {{ {'a': 1, 'b': 2} | compare_dicts({'b': 3, 'c': 4}) | json }}
      {{ {'a': 1} | set_dict_key_value('a:b:c', 2) }} {{ {} | append_dict_key_value('a:b', 1) }}
      {{ {'a': [1]} | extend_dict_key_value('a', [2, 3]) }} {{ {'a': {'x': 1}} | update_dict_key_value('a', {'y': 2}) }}
      {{ {'a': 1} | to_entries }} {{ ['x'] | to_entries }} {{ [{'Key': 'a', 'value': 1}, {'name': 'b'}] | from_entries }}

hashes-and-files:
  calls: *render
  setup: |
    mkdir -p d/e; : > d/empty; echo héllo > d/text; printf 'a\0b' > d/e/binary
  files:
    states/t.jinja: |
      {{ 'é' | md5 }} {{ 'é' | sha1 }} {{ 'é' | sha256 }} {{ 'é' | sha512 }} {{ 'name' | uuid }}
      {{ 'é' | base64_encode }} {{ 'w6k=' | base64_decode }} {{ '/w==' | base64_decode }}
      {{ 'get salted' | hmac_compute('key') }} {{ 'a' | hmac('key', 'wrong') }}
      {{ 'get salted' | hmac('shared secret', 'eBWf9bstXg+NiP5AOwppB5HMvZiYMPzEM9W5YMm/AmQ=') }}
      {{ 0 | random_hash }} {{ 0 | rand_str('sha1') }} {{ 12 | random_str | length }}
      {% for name in ['empty', 'text', 'e/binary', 'missing'] %}{% set path = '@WORK@/d/' ~ name %}
      {{ path | is_empty }} {{ path | is_text_file }} {{ path | is_bin_file }}
      {% endfor %}
      {{ '@WORK@/d/text' | file_hashsum }} {{ '@WORK@/d/text' | file_hashsum('md5') }} {{ '@WORK@/d' | list_files | sort }}
      {{ '/bin/sh' | which }} {{ 'no-such-program' | which }} {{ 'root' | get_uid }} {{ 'no-such-user' | get_uid }}

network:
  calls: *render
  files:
    states/t.jinja: |
      {% set all = ['192.168.0.1', '8.8.8.8', '127.0.0.1', '10.0.0.1/24', 'fe80::1', '2001:DB8::0:1/64', '::1', 'word', '224.0.0.1'] %}
      {{ all | map('is_ip') | list }} {{ all | map('is_ipv4') | list }} {{ all | map('is_ipv6') | list }}
      {{ all | ipaddr }} {{ all | ipv4 }} {{ all | ipv6 }} {{ all | map('ipaddr') | list }} {{ 5 | ipaddr }}
      {% for kind in ['public', 'private', 'lo', 'link-local', 'multicast', 'site_local', 'reserved', 'private, loopback'] %}
      {{ all | ipaddr(kind) }}
      {% endfor %}
      {{ all | ip_host }} {{ '10.0.0.1' | ip_host }} {{ 'word' | ip_host }} {{ all | network_size(version=4) }}
      {{ '10.0.0.1/30' | network_hosts }} {{ ['10.0.0.0/31'] | network_hosts }} {{ '10.0.0.0/8' | network_size }}
      {{ ['::1', '10.0.0.1', 'host'] | ipwrap }} {{ 'fe80::1' | ipwrap }}
      {{ ['10.0.0.1', '10.1.0.1'] | filter_by_networks(['10.0.0.0/16']) }}
      {{ {'eth0': ['10.0.0.1'], 'lo': ['::1']} | filter_by_networks(['10.0.0.0/16']) }}
      {{ '00:50' | gen_mac | length }} {{ '00:11:22:aa:bb:cc' | mac_str_to_bytes }}

globals:
  calls: *render
  files:
    states/t.jinja: |
      {{ ifelse('only') }} {{ show_full_context().saltenv }}

defaults-module:
  files:
    states/app/defaults.yaml: "a: {b: 0644}"
    states/other/defaults.json: '{"x": 1}'
    states/t.jinja: |
      {% set d = {'a': {'x': 1}, 'l': [1]} %}
      {{ salt['defaults.merge'](d, {'a': {'y': 2}, 'l': [2]}, merge_lists=True, in_place=False) }} {{ d }}
      {% do salt['defaults.merge'](d, {'a': {'x': None}, 'l': [2]}) %}{{ d }} {{ salt.defaults.merge(d, None) }}
      {{ salt.defaults.merge(None, {'a': 1}, in_place=False) }}
      {{ salt.defaults.update({'n1': {'l': [2]}, 'n2': None}, {'l': [1], 'on': True}) }}
      {% set c = salt.defaults.deepcopy(d) %}{% do c.a.clear() %}{{ d }}
      {{ salt.defaults.get('app:a:b') }} {{ salt.defaults.get('app') }} [{{ salt.defaults.get('app:no') }}]
      {{ salt.defaults.get('other:x') }} {{ salt.defaults.get('missing:x', 5) }} {{ salt.defaults.get('missing') }}
  calls: *render

slsutil-module:
  files:
    states/a/b/c/leaf.txt: ""
    states/a/found.txt: "v: {{ v }} {{ w }}"
    states/t.jinja: |
      {% for strategy in ['smart', 'recurse', 'overwrite', 'list', 'none', 'aggregate'] %}{% for lists in [False, True] %}
      {{ salt.slsutil.merge({'a': {'x': 1}, 'l': [1]}, {'a': {'y': 2}, 'l': [2], 'n': 1}, strategy=strategy, merge_lists=lists) | json }}
      {% endfor %}{% endfor %}
      {{ salt.slsutil.merge_all([{'a': {'x': 1}}, {'a': {'y': 1}}, {'b': 2}]) }}
      {{ salt.slsutil.update({'a': {'x': 1}}, {'a': {'y': 1}}) }} {{ salt.slsutil.update({'a': {'x': 1}}, {'a': {'y': 1}}, False) }}
      {{ salt.slsutil.renderer('salt://a/found.txt', v=1, context={'w': 2}) }}
      {{ salt.slsutil.renderer(string='{' ~ '{ 1 + 1 }' ~ '}', default_renderer='jinja') }}
      {{ salt.slsutil.renderer(string='#!json\n{"a": 1}') }}
      {% set d = {'b': [1, {'c': 'é'}], 'a': None} %}
      {{ salt.slsutil.serialize('yaml', d) }} {{ salt.slsutil.serialize('yaml', d, default_flow_style=False, allow_unicode=True) }}
      {{ salt.slsutil.serialize('yaml', odict([('z', 1), ('a', 2)])) }}
      {{ salt.slsutil.serialize('yaml', 'x') }} {{ salt.slsutil.serialize('json', d, indent=1) }}
      {{ salt.slsutil.serialize('configparser', {'s': {'K': 1}}) }} {{ salt.slsutil.deserialize('configparser', '[s]\nk = 1') }}
      {{ salt.slsutil.deserialize('yaml', 'a: 0644') }} {{ salt.slsutil.deserialize('json', '{"a": 1}') }}
      {{ salt.slsutil.deserialize('msgpack', salt.slsutil.serialize('msgpack', d)) }}
      {{ salt.slsutil.banner(title='Managed', text='Edit it in the repository. ' * 4) }}
      {{ salt.slsutil.banner() | sha256 }}
      {{ salt.slsutil.banner(30, ' *', '*', '/*', ' */', 'T', 'x', True) }}
      {{ salt.slsutil.boolstr(1) }} {{ salt.slsutil.boolstr('', 'on', 'off') }}
      {% for path in ['a', 'a/b/c', 'a/found.txt', 'nothing'] %}
      {{ salt.slsutil.file_exists(path) }} {{ salt.slsutil.dir_exists(path) }} {{ salt.slsutil.path_exists(path) }}
      {% endfor %}
      {{ salt.slsutil.findup('a/b/c', ['x', 'found.txt']) }} {{ salt.slsutil.findup('', 't.jinja') }}
  calls: *render

hashutil-and-log-modules:
  setup: echo content > in
  files:
    states/t.jinja: |
      {% set h = salt.hashutil %}
      {{ h.digest('é') }} {{ h.digest('a', 'sha256') }} {{ h.digest_file('@WORK@/in', 'sha512') }}
      {{ h.md5_digest('a') }} {{ h.sha256_digest('a') }} {{ h.sha512_digest('a') }}
      {{ h.base64_b64encode('a' * 70) }} {{ h.base64_encodestring('a' * 70) }} {{ h.base64_encodefile('@WORK@/in') }}
      {{ h.base64_b64decode('w6k=') }} {{ h.base64_decodestring('YQ==\n') }} {{ h.base64_decodefile('YWJj', '@WORK@/out') }}
      {{ h.hmac_compute('a', 'k') }} {{ h.hmac_signature('a', 'k', 'no') }}
      {{ h.github_signature('a', 'k', 'sha256=' ~ h.hmac_compute('a', 'k')) }} {{ h.github_signature('a', 'k', 'sha1=00') }}
      {{ salt.log.debug('a') }} {{ salt.log.info('a') }} {{ salt.log.warning('100%s') }} {{ salt.log.error({'a': 1}) }}
  calls: *render
