"""The arguments that any state may have, which the engine handles."""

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
