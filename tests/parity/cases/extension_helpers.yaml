the parts of salt.utils that extensions use:
  config:
    till.host: flat
    till: {port: 7}
    spare.till.host: other
  files:
    states/sync: "{% do salt['saltutil.sync_all']() %}done: true"
    states/_modules/parts.py: |
      import copy

      import salt.returners
      import salt.utils.data as data
      from salt.utils.immutabletypes import freeze
      from salt.utils.oset import OrderedSet
      from salt.utils.versions import Version

      def filtered():
          mixed = {"a": 0, "b": {"c": None, "d": {"e": ""}}, "f": [1, "", []], "g": False}
          return [data.filter_falsey(mixed, depth, [bool]) for depth in (None, 1, 2)]

      def differences():
          old = {"same": 1, "gone": 2, "deep": {"a": 1, "b": 2}, "list": [1, 2, 3]}
          new = {"same": 1, "come": 2, "deep": {"a": 1, "b": 3}, "list": [2, 1, 3, 4]}
          ways = [{}, {"ignore_order": True}, {"ignore_missing_keys": True}, {"ignore_keys": ["b"]}]
          return [data.recursive_diff(old, new, **way) for way in ways] + [data.recursive_diff(old, old)]

      def containers():
          frozen = freeze({"a": [1]})
          try:
              frozen["b"] = 1
          except TypeError:
              pass
          thawed = copy.deepcopy(frozen)
          thawed["a"].append(2)
          ordered = OrderedSet("cab")
          ordered.update("ad")
          return [list(frozen), thawed, list(ordered - OrderedSet("a")), Version("1.10") > Version("1.9")]

      def options():
          keys = {name: name for name in ("host", "port", "user", "unset")}
          jobs = [{}, {"ret_config": "spare"}, {"ret_kwargs": {"port": 8}}]
          given = {"__salt__": __salt__, "__opts__": __opts__, "defaults": {"user": "nobody"}}
          return [salt.returners.get_returner_options("till", job, keys, **given) for job in jobs]
  calls:
    - slsutil.renderer salt://sync
    - parts.filtered
    - parts.differences
    - parts.containers
    - parts.options
