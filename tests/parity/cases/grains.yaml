reading:
  config:
    grains: {role: web, app: {ports: [80, 443], 8: eight}, serialnumber: ABCDEFGH, "off": null}
  files:
    etc/grains: "role: file\nrack: 7\napp: {hidden: true}\nkernel: Custom\n"
  calls:
    - grains.item role rack kernel app:ports:1 app:hidden app:8 id server_id saltversioninfo missing
    - grains.item app/ports missing delimiter=/ default=none
    - grains.item id serialnumber role sanitize=True
    - grains.get app:nothing fallback
    - grains.fetch app:ports
    - grains.has_value app:ports
    - grains.has_value app:nothing
    - grains.equals rack "'7'"

filter-by:
  config:
    grains: {os_family: Debian, osmajorrelease: 12, roles: [db, web], app: {tier: front}}
  calls:
    - 'grains.filter_by ''{"RedHat": 1, "Deb*": 2, "Debian": 3}'''
    - 'grains.filter_by ''{"RedHat": 1}'''
    - 'grains.filter_by ''{"RedHat": 1, "default": 2}'' grain=missing'
    - 'grains.filter_by ''{"Debian": null, "RedHat": 1}'' default=RedHat'
    - 'grains.filter_by ''{"web": 1, "db": 2}'' roles'
    - 'grains.filter_by ''{11: "old", 12: "new"}'' osmajorrelease'
    - 'grains.filter_by ''{"front": 1}'' app:tier'
    - 'grains.filter_by ''{"RedHat": 1}'' merge=''{"a": 1}'''
    - 'grains.filter_by ''{"all": {"a": {"b": 1, "c": [1]}}, "Debian": {"a": {"c": [2]}}}'' base=all merge=''{"a": {"d": 3}}'''
    - 'grains.filter_by ''{"all": {"a": 1}}'' base=all'

filter-by-merges-in-place:
  config:
    grains: {os_family: Debian}
  sls: |
    {% set plain = {'Debian': {'a': {'b': 1}}} %}
    {% set based = {'all': {'x': 1}, 'Debian': {'a': {'b': 1}}} %}
    {% set extra = {'a': {'c': 2}, 'n': {'m': 1}} %}
    {% do salt['grains.filter_by'](plain, merge=extra).n.update({'m': 2}) %}
    {% do salt['grains.filter_by'](based, merge=extra, base='all') %}
    @WORK@/seen:
      file.managed:
        - contents: '{{ [plain, based, extra] | json }}'
  calls: [state.apply main]

writing:
  setup: ln -s ../work/grains ../etc/grains
  files:
    work/grains: "kept: 1"
  calls:
    - grains.setval role web
    - 'grains.setvals ''{"app": {"name": "café", "mode": "0644"}, "list": [1]}'''
    - grains.set app:db:port 5432
    - grains.set app:db:port 5432
    - grains.set role:web:tier front
    - grains.set list:key value
    - grains.set app plain force=True
    - grains.append more '[a, b]'
    - grains.append app second convert=True
    - grains.append deep:list x
    - grains.remove more a
    - grains.delval kept
    - grains.delkey role:web:tier
    - grains.delkey more force=True

states:
  setup: ln -s ../work/grains ../etc/grains
  files:
    work/grains: "{old: 1, gone: 1, roles: [a, b], some: [a, b, c], one: x, more: [a], tree: {a: 1}, other: {a: 1, b: 2}}"
  sls: |
    new: {grains.present: [value: [1, 2]]}
    old: {grains.present: [value: 2]}
    tree:c:d: {grains.present: [value: deep]}
    other:a: {grains.absent: [destructive: true]}
    gone: {grains.absent: [destructive: true]}
    never: {grains.absent: []}
    roles: {grains.list_present: [value: [b, c]]}
    roles-again: {grains.list_present: [name: roles, value: c]}
    fresh: {grains.list_present: [value: x]}
    some: {grains.list_absent: [value: [a, z, c]]}
    one: {grains.append: [value: y, convert: true]}
    more: {grains.append: [value: b]}
    kernel: {grains.exists: []}

clearing:
  setup: ln -s ../work/grains ../etc/grains
  files:
    work/grains: "{plain: 1, tree: {a: 1}}"
  sls: |
    plain: {grains.absent: []}
    tree: {grains.absent: [force: true]}

states-that-fail:
  setup: ln -s ../work/grains ../etc/grains
  files:
    work/grains: "{plain: 1, tree: {a: 1}}"
  sls: |
    missing: {grains.exists: []}
    tree: {grains.present: [value: flat]}
    plain: {grains.present: [value: [1]]}
    under: {grains.present: [name: "plain:key", value: 1]}
    remove: {grains.absent: [name: tree]}
    add: {grains.list_present: [name: plain, value: 2]}
    take: {grains.list_absent: [name: plain, value: 1]}
    append: {grains.append: [name: plain, value: 2]}
    append-to-nothing: {grains.append: [value: 2]}
  calls: [state.apply main test=True, state.apply main]

environment:
  sls: |
    ONE: {environ.setenv: [value: "1"]}
    same: {environ.setenv: [name: ONE, value: "1"]}
    several: {environ.setenv: [value: {ONE: "1", TWO: "2", THREE: "3"}]}
    TWO: {environ.setenv: [value: false]}
    THREE: {environ.setenv: [value: false, false_unsets: true]}
    NUMBER: {environ.setenv: [value: 4]}
    show: {cmd.run: [name: 'echo "$ONE,${TWO-unset},${THREE-unset}"']}
  calls:
    - state.apply main
    - environ.setval A b
    - 'environ.setenv ''{"A": "b", "C": false}'''
    - environ.item '[UNSET_A, UNSET_B]' default=none
    - environ.has_value UNSET_A

addresses:
  files:
    work/hosts: "# note\n10.0.0.1 a a.test\n\n10.0.0.1 b\n"
  calls:
    - network.calc_net 10.1.2.3 255.255.240.0
    - network.calc_net fd00::1:2/64
    - network.convert_cidr 10.1.2.3/23
    - network.ip_in_subnet 10.1.2.3 10.1.0.0/16
    - network.ip_in_subnet 10.1.2.3 nonsense
    - network.reverse_ip 10.1.2.3
    - network.is_private 10.1.2.3
    - network.is_loopback 127.0.0.9
    - network.iphexval 10.1.2.255
    - dnsutil.parse_hosts @WORK@/hosts
