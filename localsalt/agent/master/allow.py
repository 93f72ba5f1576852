"""`master_allow`: which functions a master may run, and with which arguments."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from localsalt.agent.master.publication import FIND_JOB, one_line
from localsalt.core.data import as_list

if TYPE_CHECKING:
    from localsalt.core.registry import Function

Rules = Sequence[str | Mapping[Any, Any]] | None


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# No glob allows these. They call or render what they are given, change what later runs do, or
# tell of secrets.
BY_NAME_ONLY = _words("""
    state.single state.high state.low state.template state.template_str state.top state.event
    state.disable module.run test.cross_test test.get_opts mine.send saltutil.cmd saltutil.runner
    saltutil.wheel schedule.add schedule.modify beacons.add beacons.modify slsutil.renderer
    file.apply_template_on_contents cp.get_template debconf.set_template jinja.load_map
    jinja.import_yaml jinja.import_json event.send event.fire event.fire_master environ.setval
    environ.setenv grains.set grains.setval grains.setvals grains.append grains.remove
    grains.delval grains.delkey match.compound match.pillar match.pillar_pcre match.filter_by
    match.search_by match.ifelse pillar.filter_by state.request state.run_request
    docker.create docker.run_container docker.build docker.load docker.run docker.run_all
    docker.run_stdout docker.run_stderr docker.retcode docker.rm docker.rmi docker.tag docker.prune
    docker.remove_volume docker.create_volume docker.create_network docker.inspect
    docker.inspect_container
    acme.cert gpg.import_key gpg.receive_keys gpg.delete_key gpg.trust_key
    ip.up ip.down ip.build_interface ip.build_routes ip.build_network_settings
    ip.apply_network_settings
    dockercompose.create dockercompose.get dockercompose.up dockercompose.build dockercompose.rm
""")
# Nor these, which can destroy data, or leave a host unable to boot or to be reached.
BY_NAME_ONLY |= _words("""
    lvm.pvcreate lvm.vgcreate lvm.vgextend lvm.vgremove lvm.lvremove lvm.lvresize partition.mklabel
    partition.mkfs partition.rm partition.set partition.toggle partition.set_id partition.disk_set
    partition.disk_toggle selinux.setenforce selinux.setsebool selinux.setsebools selinux.setsemod
    selinux.install_semod selinux.remove_semod selinux.port_add_policy selinux.port_modify_policy
    selinux.port_delete_policy selinux.fcontext_add_policy selinux.fcontext_delete_policy
    file.set_selinux_context
""")
# Nor these, which write or give away any file, act in this host's name, or undo its keys.
BY_NAME_ONLY |= _words("""
    cp.recv cp.recv_chunked cp.push cp.push_dir publish.publish publish.full_data publish.runner
    saltutil.regen_keys saltutil.revoke_auth
""")
# Refused whatever their value, even where the function cannot do without them.
GUARDED = _words("""
    pillar pillar_enc pillarenv saltenv localconfig template tem renderer default_renderer context
    defaults source sources source_uri sourcefile content contents script code config config_file
    conf_file env env_vars stdin mine_functions patchfile unmask concurrent with_pillar with_env
    with_env_opts include_pillar include_opts sanitize redact_auth return_password skip_verify
    verify_ssl force_yes allow_insecure_key allow_unverified trusted remove_source
""")
# Optional arguments that may be text or lists: they only pick among what the host has.
HARMLESS = _words("""
    mods exclude whitelist sync_mods name names pkgs key keys default delimiter module grain
    pattern hash_type algorithm interface iface cidr type family table chain zone proto protocol
    ip_addr timeout time_format utc_offset tgt_type expr_form sig device
""")
_ECHOES = ("test.arg", "test.kwarg")  # and `test.arg_type` and the like
_SETTING = "this host's master_allow"


def refusal_of_function(rules: Rules, name: str, whose: str = _SETTING) -> str | None:
    """Why the rules refuse the function; None if they allow it. The cause calls them `whose`."""
    if rules is None or name == FIND_JOB or _named_arguments(rules, name) is not None:
        return None
    if any(fnmatchcase(name, pattern) for pattern, _ in _entries(rules)):
        return f"{name} is refused: {whose} must name it, not just match it"
    return f"{one_line(name)} is refused: {whose} does not list it"


def refusal_of_arguments(
    rules: Rules,
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    whose: str = _SETTING,
) -> str | None:
    """Why the rules refuse one of these arguments; None if they allow them all."""
    if rules is None or function.name == FIND_JOB:
        return None
    named = _named_arguments(rules, function.name) or set()
    for key in _in_need_of_naming(function, args, kwargs):
        if key not in named and "*" not in named:
            entry = f"{{{function.name}: [{one_line(key)}]}}"
            cause = f"{whose} does not allow that argument; {entry} would"
            return f"{function.name} is refused with {one_line(key)!r}: {cause}"
    return None


def _entries(rules: Rules) -> Iterator[tuple[str, list[Any]]]:
    for rule in rules or ():
        pairs = rule.items() if isinstance(rule, Mapping) else [(rule, None)]
        yield from ((str(pattern), as_list(names)) for pattern, names in pairs)


def _named_arguments(rules: Rules, name: str) -> set[str] | None:
    """The arguments that the entries for a function name; None if no entry allows it."""
    found = [
        names
        for pattern, names in _entries(rules)
        if pattern == name or (name not in BY_NAME_ONLY and fnmatchcase(name, pattern))
    ]
    return {str(key) for names in found for key in names} if found else None


def _in_need_of_naming(
    function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Iterator[str]:
    signature = function.signature
    # What `cp.recv` is given is a file's text, and names nothing in the tree.
    names = [] if function.name == "cp.recv" else _texts([args, kwargs])
    if any("?saltenv=" in text or "?env=" in text for text in names):
        yield "saltenv"
    for key, value in [*zip(signature.positional, args, strict=False), *kwargs.items()]:
        is_known = key in signature.parameters
        if value is None or (key in signature.defaults and value is signature.defaults[key]):
            continue
        if key in GUARDED:
            yield key
        elif function.name.startswith(_ECHOES) or (is_known and key not in signature.defaults):
            continue  # to allow the function was to allow what it cannot do without
        elif key in HARMLESS:
            if any("://" in text for text in _texts(value)):
                yield key
        elif not is_known or not isinstance(value, bool | int | float):
            yield key


def _texts(value: Any) -> Iterator[str]:
    ahead = [value]
    while ahead:
        item = ahead.pop()
        if isinstance(item, Mapping):
            ahead += item.items()
        elif isinstance(item, list | tuple):
            ahead += item
        elif isinstance(item, str | bytes):
            yield str(item)
