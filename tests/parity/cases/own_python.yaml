# Salt has to copy users' code before it can call it; rendering `sync` makes it do so.
decorators:
  calls:
    - slsutil.renderer salt://sync
    - sys.list_functions till
    - till.fell_back
    - till.inside
    - till.remembered
    - till.pay card=1 colour=red
    - till.refusals
  files:
    states/sync: &sync "{% do salt['saltutil.sync_all']() %}done: true"
    states/_modules/till.py: |
      import salt.utils.decorators as decorators
      from salt.exceptions import SaltInvocationError
      from salt.utils.decorators import depends

      absent = None
      CALLS = []

      def _plain():
          return "plain"

      @depends("true", retcode=0)
      def command_succeeds(): pass

      @depends("false", retcode=0)
      def command_fails(): return "still callable"

      @depends("sh -c 'exit 3'", retcode=3)
      def command_ends_so(): pass

      @depends("false", nonzero_retcode=True)
      def failure_wanted(): pass

      @depends("no-such-program-here", nonzero_retcode=False)
      def program_missing(): pass

      @depends("absent")
      def import_failed(): pass

      @depends("yaml", version="1.0")
      def new_enough(): pass

      @depends("yaml", version="9999")
      def too_old(): pass

      @depends(True, False)
      def one_of_two(): pass

      @depends(False, fallback_function=_plain)
      def fell_back(): return "fancy"

      def inside():
          return command_fails()

      @decorators.memoize
      def _total(prices):
          CALLS.append(prices)
          return sum(prices)

      def remembered():
          return [_total([1, 2]), _total([1, 2]), _total([4]), len(CALLS)]

      @decorators.ignores_kwargs("colour")
      def _pay(cash=None, card=None):
          return [cash, card]

      def pay(card, colour):
          return _pay(card=card, colour=colour)

      @decorators.require_one_of("cash", "card")
      def _exactly(cash=None, card=None): return "ok"

      @decorators.allow_one_of("cash", "card")
      def _at_most(cash=None, card=None): return "ok"

      def refusals():
          said = []
          for run in (_exactly, _at_most):
              for given in ({}, {"card": 1}, {"cash": 1, "card": 1}):
                  try:
                      said.append(run(**given))
                  except SaltInvocationError:
                      said.append("refused")
          return said

      import yaml

exceptions:
  calls:
    - slsutil.renderer salt://sync
    - faults.family
    - faults.details
  files:
    states/sync: *sync
    states/_modules/faults.py: |
      import salt.exceptions as known

      def family():
          classes = {name: it for name, it in vars(known).items() if isinstance(it, type)}
          return {name: [base.__name__ for base in it.__bases__] for name, it in classes.items()}

      def details():
          failed = known.CommandExecutionError("no paper", {"changes": {"a": 1}})
          return [failed.error, failed.info, failed.strerror_without_changes,
                  known.SaltRenderError("bad", line_num=3).line_num,
                  known.SaltCloudSystemExit("stop", exit_code=4).exit_code,
                  known.get_error_message(known.MinionError("lost"))]

salts own modules by import:
  calls:
    - slsutil.renderer salt://sync
    - grains.item has_work kernel_word
    - test.echo hello
  files:
    states/sync: *sync
    states/_grains/probe.py: |
      import salt.modules.cmdmod
      from salt.modules import file as files

      def probe():
          return {"has_work": files.directory_exists("@WORK@"),
                  "kernel_word": salt.modules.cmdmod._run_quiet("uname")}
    states/_modules/test.py: |
      from salt.modules.test import echo as usual

      def echo(text):
          return usual(text).upper()

path objects:
  calls:
    - slsutil.renderer salt://sync
    - keeper.backup @WORK@
  files:
    states/sync: *sync
    work/one: "hello\n"
    states/_modules/keeper.py: |
      from pathlib import Path

      def backup(folder):
          one = Path(folder, "one")
          return [__salt__["file.copy"](one, Path(folder, "two")),
                  __salt__["file.file_exists"](one),
                  __salt__["file.read"](path=one),
                  __salt__["cmd.run"]("cat two", cwd=Path(folder))]

extension modules:
  config:
    extension_modules: /extensions
    ext_pillar: [place: {site: north}]
  calls:
    - pillar.get site unmask=True
    - door.code
  files:
    root/extensions/pillar/place.py: |
      def ext_pillar(minion_id, pillar, site):
          return {"site": site}
    root/extensions/modules/door.py: |
      def code():
          return 7

local runners:
  setup: mkdir -p ../root/var/cache/salt/master/proc
  pillar: "address: {{ salt['saltutil.runner']('stock.address', arg=['web']) }}"
  calls:
    - pillar.get address unmask=True
    - saltutil.runner stock.address host=db
    - saltutil.runner stock.twice 'kwarg={"host":"db"}'
    - saltutil.runner stock.where
  files:
    etc/master: |
      root_dir: @SITE@/root
      runner_dirs: [@SITE@/runners]
    runners/stock.py: |
      def address(host):
          return "address-of-" + host

      def twice(host):
          return [__salt__["stock.address"](host)] * 2

      def where(saltenv=None):
          return saltenv

own renderers:
  calls:
    - slsutil.renderer salt://sync
    - slsutil.renderer salt://pairs
    - slsutil.renderer salt://shouted
    - slsutil.renderer salt://wrapped
    - sys.list_renderers 'p[a]*'
    - state.show_sls main
  sls: |
    #!yaml|numbered
    one: test.nop
  files:
    states/sync: *sync
    states/pairs: "#!jinja|pairs :\nhost:{{ 1 + 1 }}\n"
    states/shouted: "#!shout|yaml\nkey: value\n"
    states/wrapped: "#!wrap\nkey: {{ 2 * 3 }}\n"
    states/_renderers/pairs.py: |
      def render(stream, saltenv="base", sls="", argline="=", **others):
          return dict(line.strip().split(argline) for line in stream if not line.startswith("#"))
    states/_renderers/shout.py: |
      import io
      def render(stream, *args, **others):
          return io.StringIO(stream.read().upper())
    states/_renderers/numbered.py: |
      def render(data, saltenv, sls, **others):
          return {f"{saltenv}-{sls}-{key}": data[key] for key in data}
    states/_renderers/wrap.py: |
      def render(stream, saltenv, sls, renderers, tmplpath, **others):
          text = renderers["jinja"](stream, saltenv, sls, tmplpath=":string:", renderers=renderers)
          return {"inside": renderers["yaml"](text)}

loaders and clients:
  calls:
    - slsutil.renderer salt://sync
    - desk.loaded
    - desk.borrowed
    - desk.helpers
  files:
    states/sync: *sync
    states/_utils/money_on_linux.py: |
      __virtualname__ = "money"
      __func_alias__ = {"round_": "round"}
      def __virtual__():
          return __virtualname__
      def round_(amount):
          return int(amount)
    states/_modules/desk.py: |
      import salt.client
      import salt.config
      import salt.loader
      import salt.modules.test
      import salt.syspaths
      import salt.utils.functools
      import salt.utils.validate.net as net

      borrowed = salt.utils.functools.namespaced_function(salt.modules.test.true_, globals())

      def loaded():
          opts = salt.config.minion_config(__opts__["conf_file"])
          opts["grains"] = salt.loader.grains(opts)
          functions = salt.loader.minion_mods(opts, utils=salt.loader.utils(opts))
          return [opts["id"], opts["grains"]["kernel"], functions["test.echo"]("a"),
                  salt.client.Caller(mopts=opts).cmd("test.echo", "b"), salt.syspaths.CONFIG_DIR]

      def helpers():
          return [__utils__["money.round"](2.5), "money.other" in __utils__,
                  [net.ipv4_addr(it) for it in ("192.0.2.1", "192.0.2.1/24", "::1", "x")]]
