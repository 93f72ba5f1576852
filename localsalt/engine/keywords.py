"""The arguments that any state may have, which the engine handles.

Arguments:
    name: What the state is about, such as a path or a package. By default it is the state's ID.
    names: A list of names. The state runs once for each, and a name may have a list of its own
        arguments below it.
    require: Run after these states, and only if none of them has failed.
    require_any: Run after these states, if at least one of them has succeeded.
    watch: As `require`, and also react if one of them has changed: a service restarts, for example.
    watch_any: As `watch`, but it is enough that one of them has succeeded.
    listen: React as for `watch`, but once, at the end of the run. It does not change the order of
        states.
    onchanges, onchanges_any: Run only if at least one of these states has changed something.
    onfail, onfail_any: Run only if at least one of these states has failed.
    onfail_all: Run only if all of these states have failed.
    prereq: Run before these states, and only if a dry run says that one of them will change
        something.
    use: Take from these states each argument that this one lacks, apart from names and most
        requisites.
    require_in: Have these states `require` this one.
    watch_in: Have these states `watch` this one.
    listen_in: Have these states `listen` to this one.
    onchanges_in: Add this state to the `onchanges` of these states.
    onfail_in: Add this state to the `onfail` of these states.
    prereq_in: Add this state to the `prereq` of these states.
    use_in: Have these states `use` this one's arguments.
    onlyif: A shell command, or a list of them. The state is skipped if any of them fails. An item
        may also call a function, as in `{fun: file.file_exists, args: [/etc/motd]}`, where
        `get_return` picks a key of the answer.
    unless: Commands or functions, as for `onlyif`. The state is skipped if all of them succeed.
    creates: A path, or a list of them. The state is skipped if all of them exist.
    cmd_opts_exclude: The commands of `onlyif` and `unless` use the state's `cwd`, `runas`, `env`,
        `prepend_path`, `timeout`, `success_retcodes` and `shell`. This lists those that they should
        not use.
    check_cmd: Shell commands that run after the state, and decide whether it has succeeded. A state
        that lists `check_cmd` among its own arguments uses it in its own way.
    retry: Try again until the state succeeds. Give True, or a mapping with any of `attempts` (2),
        `interval` (30 seconds), `splay` (the most seconds to add at random, 0) and `until` (the
        result to wait for, True).
    order: `first`, `last` or a number; a negative one counts back from `last`. Requisites win over
        it. Without it, states run in the order in which they are written.
    parallel: Run in a process of its own, while later states go on.
    failhard: If this state fails, run no further state. The default is the option `failhard`.
    onfail_stop: With False, the failures that this state names in `onfail` do not fail the run,
        provided that this state succeeds.
    runas: The user who runs the state's shell commands, and those of `onlyif` and `unless`.
    umask: The umask while the state runs, such as `'027'`.
    saltenv, __env__: The environment in which the state's `salt://` files are looked for. By
        default it is that of its SLS file.
    reload_modules: If the state has changed something, load the tree's own Python modules again.
        `pkg` and `pip` states always do.
    force_reload_modules: Load those modules again even if the state has changed nothing.
    reload_grains: Collect the grains again after this state.
    reload_pillar: Compile the pillar again after this state.
    fire_event: Send the state's result as an event. The tag ends with the text given here or, for
        True, with the state's name.
    no_log: Mask the state's name, comment and changes in its result.
    aggregate: Passed over, with a warning: each state runs by itself.
    runas_password: Passed over: it is for other systems.
"""

# In the order in which a state's requisites are linked, which can decide a tie in the run order.
REQUISITES = (
    "require",
    "require_any",
    "watch",
    "watch_any",
    "prereq",
    "onfail",
    "onfail_any",
    "onfail_all",
    "onchanges",
    "onchanges_any",
)
REVERSED = ("require_in", "watch_in", "prereq_in", "onfail_in", "onchanges_in")
# Lists of other states, which `extend` adds to rather than replaces.
ADDITIVE = frozenset((*REQUISITES, "listen"))
# Every argument that names other states.
LINKS = frozenset((*ADDITIVE, *REVERSED, "listen_in", "use", "use_in"))
GUARDS = ("onlyif", "unless", "creates")
OF_OTHER_SYSTEMS = ("runas_password",)  # passed over, as in Salt

GLOBAL = frozenset(
    (
        *LINKS,
        *GUARDS,
        *("onfail_stop", "order", "failhard", "retry", "parallel"),
        *("reload_modules", "force_reload_modules", "reload_grains", "reload_pillar"),
        *("check_cmd", "cmd_opts_exclude", "runas", "umask", "saltenv", "fire_event", "no_log"),
        *("aggregate", "__env__"),
        *OF_OTHER_SYSTEMS,
    )
)
# Global, but also given to a state whose signature names them.
SHARED = ("check_cmd", "runas", "umask", "saltenv")
# Read by the commands of `onlyif` and `unless`, whatever the state.
GUARD_OPTIONS = ("cwd", "runas", "env", "prepend_path", "timeout", "success_retcodes", "shell")

REFUSED = {
    "provider": "providers are chosen by the host's grains",
    "beacon": "configure it under `beacons`, or set `localsalt: watch`",
}
