# Salt has to copy users' code before it can call it; rendering `sync` makes it do so.
modules:
  pillar: "key: value"
  calls:
    - slsutil.renderer salt://sync
    - shop.price apple count=3
    - shop.list
    - shop.dunders
    - shop.helpers
    - shop.caught
    - shop.refuse
    - shop._private
    - shop.join
    - absent.ping
    - test.echo hello
    - state.show_sls main
  sls: "seen: {test.nop: [v: {{ [salt.shop.price('a'), salt['shop.count'](), salt['shop.count'](), 'absent.ping' in salt] }}]}"
  files:
    states/sync: &sync "{% do salt['saltutil.sync_all']() %}done: true"
    states/_modules/absent.py: |
      def __virtual__():
          return False, "not on this host"
      def ping():
          return True
    states/_modules/test.py: |
      def echo(text):
          return text.upper()
    states/_utils/money.py: |
      def cents(n):
          return n * 100
    states/_modules/shop_on_linux.py: |
      import io
      from os.path import join
      import salt.utils.data
      import salt.utils.dictupdate
      import salt.utils.files
      import salt.utils.json
      import salt.utils.network
      import salt.utils.path
      import salt.utils.platform
      import salt.utils.stringutils
      import salt.utils.versions
      import salt.utils.yaml
      from salt.exceptions import CommandExecutionError

      __virtualname__ = "shop"
      __func_alias__ = {"list_": "list"}

      def __virtual__():
          return __virtualname__ if __grains__["kernel"] == "Linux" else False

      def price(item, count=1):
          return {item: __utils__["money.cents"](count)}

      def list_():
          return ["apple"]

      def count():
          __context__["n"] = __context__.get("n", 0) + 1
          return __context__["n"]

      def dunders():
          return [__salt__["pillar.get"]("key", unmask=True), __salt__.shop.list(), __opts__["id"],
                  __opts__.get("test"), "key" in __pillar__, "grains.get" in __salt__]

      def helpers():
          with salt.utils.files.fopen("@WORK@/f", "w") as stream:
              stream.write('{"é": 1}')
          with salt.utils.files.fopen("@WORK@/f") as stream:
              loaded = salt.utils.json.load(stream)
          return [
              loaded, salt.utils.json.dumps(loaded), salt.utils.yaml.safe_load("m: 0644"),
              salt.utils.yaml.safe_dump({"b": [1], "a": 2}), salt.utils.platform.is_windows(),
              salt.utils.network.mac2eui64("00:11:22:aa:bb:cc"),
              salt.utils.network.mac2eui64("00:11:22:aa:bb:cc", "fe80::/64"),
              salt.utils.dictupdate.merge({"a": {"x": 1}}, {"a": {"y": 2}}),
              salt.utils.data.traverse_dict_and_list({"a": [5]}, "a:0"), salt.utils.data.is_true("True"),
              salt.utils.stringutils.to_str(b"x"), salt.utils.path.which("/bin/sh"),
              salt.utils.versions.version_cmp("1.10", "1.9"), salt.utils.versions.compare("1.2", ">=", "1.2"),
          ]

      def refuse():
          raise CommandExecutionError("sold out")

      def caught():
          try:
              __salt__["shop.refuse"]()
          except CommandExecutionError as error:
              first = error.message
          try:
              __salt__["hashutil.digest"]("a", "no-such-digest")
          except Exception:
              return first

      def _private():
          return 1

states:
  comments: true
  calls: [slsutil.renderer salt://sync, state.apply main test=True, state.apply main, state.apply main]
  files:
    states/sync: *sync
    states/_states/note.py: |
      import os

      def present(name, text="", **kwargs):
          ret = {"name": name, "result": True, "changes": {}, "comment": ["a", "b"]}
          if not os.path.exists(name):
              ret["changes"] = {"text": text, "env": __env__, "id": __low__["__id__"], "extra": kwargs.get("extra")}
              if __opts__["test"]:
                  ret["result"] = None
              else:
                  with open(name, "w") as stream:
                      stream.write(text)
          return ret

      def wrapped(name):
          inner = __states__["test.succeed_with_changes"](name)
          return {"name": name, "result": inner["result"], "changes": inner["changes"], "comment": "wrapped"}

      def quiet(name):
          return {"name": name, "result": True, "changes": {}, "comment": "quiet"}

      def mod_watch(name, sfun=None, **kwargs):
          return {"name": name, "result": True, "changes": {"watched": sfun}, "comment": "woke"}
  sls: |
    first:
      note.present:
        - name: @WORK@/note
        - text: hello
        - extra: 5
    second:
      note.wrapped
    third:
      note.quiet:
        - watch:
          - note: first

broken-states-fail-alone:
  calls: [slsutil.renderer salt://sync, state.apply main]
  files:
    states/sync: *sync
    states/_states/bad.py: |
      def raises(name):
          raise ValueError("no")
      def needs(name, more):
          pass
    states/_states/unparsable.py: "def ("
  sls: |
    a: bad.raises
    c: bad.needs
    d: unparsable.x
    e: test.nop

grains-reach-top-files-pillar-and-templates:
  calls: [slsutil.renderer salt://sync, grains.item role rack kernel configured, state.show_highstate]
  config: {grains: {configured: by config}}
  files:
    states/sync: *sync
    states/_grains/site.py: |
      import salt.modules.cmdmod

      def role():
          return {"role": "web", "kernel": "Custom", "configured": "by code"}
      def rack(grains):
          return {"rack": grains["id"][:3] + salt.modules.cmdmod._run_quiet("echo 7")}
      def broken():
          raise OSError("no such device")
      def _helper():
          return {"role": "hidden"}
    states/top.sls: "base: {'G@role:web': [main]}"
    pillar/top.sls: "base: {'role:web': [{match: grain}, data]}"
    pillar/data.sls: "rack: {{ grains.get('rack') }}"
  sls: "seen: {test.nop: [v: {{ [grains.role, pillar.rack] }}]}"

external-pillar:
  calls: [slsutil.renderer salt://sync, state.show_sls main]
  config: {ext_pillar: [inventory: {site: north}]}
  pillar: "base: 1"
  files:
    states/sync: *sync
    states/_pillar/inventory.py: |
      import salt.loader

      def ext_pillar(minion_id, pillar, site=None):
          matches = salt.loader.matchers(dict(__opts__))["compound_match.match"]
          return {"found": [minion_id, pillar["base"], site, matches("web*"), matches("db*")]}
  sls: "seen: {test.nop: [v: {{ pillar.found }}]}"

configured-folders:
  calls: [extra.ping, grains.get extra, state.single extra.ok a]
  config: {module_dirs: ["@SITE@/m"], states_dirs: ["@SITE@/s"], grains_dirs: ["@SITE@/g"]}
  files:
    m/extra.py: "def ping(): return 'pong'"
    g/extra.py: "def extra(): return {'extra': 1}"
    s/extra.py: "def ok(name): return {'name': name, 'result': True, 'changes': {}, 'comment': ''}"

differs-serializers-and-the-version:
  calls: [more.everything]
  config: {module_dirs: ["@SITE@/m"]}
  files:
    m/more.py: |
      import importlib

      import salt.serializers.json
      import salt.utils.functools
      import salt.utils.itertools
      import salt.utils.templates
      import salt.utils.url
      import salt.version
      from salt.serializers import DeserializationError, yaml
      from salt.utils import dictdiffer

      def _double(number):
          return 2 * number

      def everything():
          old = {"a": 1, "n": {"x": 1, "y": 2}, "gone": 3, "i": {"skip": 1}, "same": 0}
          new = {"a": 2, "n": {"x": 1, "z": 2}, "new": 4, "i": {"skip": 2}, "same": 0}
          flat = dictdiffer.diff(new, old)
          deep = [dictdiffer.recursive_diff(old, new, flag) for flag in (True, False)]
          try:
              yaml.deserialize("[")
          except DeserializationError:
              caught = True
          context = {"who": "me", "opts": __opts__, "saltenv": None, "sls": ""}
          release = salt.version.__saltstack_version__
          return {
              "flat": [sorted(keys()) for keys in (flat.added, flat.removed, flat.changed, flat.unchanged)],
              "deep": [[it.diffs, it.old_values, it.new_values] for it in deep],
              "sides": [dictdiffer.deep_diff(old, new, ["skip"]), dictdiffer.deep_diff(old, old)],
              "text": [yaml.serialize({"a": [1]}), salt.serializers.json.deserialize('{"a": 1}'), caught],
              "split": [list(salt.utils.itertools.split(*it)) for it in (["a\n\nb\n", "\n"], [" a b"])],
              "alias": salt.utils.functools.alias_function(_double, "twice")(2),
              "url": [
                  salt.utils.url.parse("salt://a/b?saltenv=dev"),
                  salt.utils.url.create("a/b", "dev"),
                  salt.utils.url.validate("ftp://a", ["http"]),
              ],
              "version": [salt.version.__version__, salt.version.__version_info__[0], release > "3006.1"],
              "template": salt.utils.templates.render_jinja_tmpl("to {{ who }}", context),
              "imported": importlib.import_module("salt.utils.args").clean_kwargs(a=1, __b=2),
          }
