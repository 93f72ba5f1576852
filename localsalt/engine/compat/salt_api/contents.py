"""Every name under `salt.` that users' Python can import."""

from __future__ import annotations

import ipaddress
import json
import os
import shlex
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import packaging.version
import yaml

from localsalt.core import data
from localsalt.engine.compat.dunders import DUNDERS, RUNNERS
from localsalt.engine.compat.salt_api import (
    banks,
    beacons,
    containers,
    decorators,
    exceptions,
    extras,
    helpers,
    jobs,
    loaders,
    minion,
)
from localsalt.engine.keywords import GLOBAL
from localsalt.host import accounts, files
from localsalt.render.filters import formats, hashes, lists, mappings, network, strings, system
from localsalt.render.serialize import to_json

_SERIALIZERS = ("yaml", "json", "msgpack", "configparser")
_OTHER_PLATFORMS = "windows darwin freebsd netbsd openbsd sunos smartos aix junos proxy"


def _from(module: Any, names: str) -> dict[str, Any]:
    """Attributes of `module`, by Salt's names. Each of `names` is `ours`, or `salts=ours`."""
    pairs = (name.partition("=") for name in names.split())
    return {salts: getattr(module, ours or salts) for salts, _, ours in pairs}


def _calling(module: str, names: str) -> dict[str, Callable[..., Any]]:
    """For each of `names`, a function that calls the execution function of that name."""

    def caller(name: str) -> Callable[..., Any]:
        target = f"{module}.{name}"
        return lambda *args, **kwargs: DUNDERS["__salt__"][target](*args, **kwargs)

    return {name: caller(name) for name in names.split()}


MODULES: dict[str, dict[str, Any]] = {
    "exceptions": exceptions.CLASSES | _from(exceptions, "get_error_message"),
    "_compat": {"ipaddress": ipaddress},
    "cache": _from(banks, "Cache factory=Cache"),
    # saltext-vault imports these two, and uses them only to ask a master.
    "crypt": {},
    "modules.publish": {},
    "defaults": {"DEFAULT_TARGET_DELIM": ":", "NOT_SET": containers.NOT_SET},
    "returners": _from(jobs, "get_returner_options"),
    "ext": {},
    "client": _from(loaders, "Caller"),
    "config": _from(loaders, "minion_config client_config=minion_config")
    | _from(loaders, "master_config=minion_config"),
    "grains.core": _from(loaders, "os_data=grains hostname=grains"),
    "loader": _from(helpers, "matchers")
    | _from(loaders, "grains utils")
    | {
        "minion_mods": loaders.giving(DUNDERS["__salt__"]),
        "states": loaders.giving(DUNDERS["__states__"]),
        "render": loaders.giving(loaders.RENDERERS),
        "runner": loaders.giving(RUNNERS),
    },
    "loader.dunder": dict(DUNDERS),
    **{f"renderers.{name}": {"render": render} for name, render in loaders.RENDERERS.items()},
    "runner": _from(loaders, "RunnerClient"),
    "syspaths": loaders.PATHS,
    "serializers": _from(extras, "SerializationError DeserializationError"),
    **{f"serializers.{name}": extras.serializer(name) for name in _SERIALIZERS},
    "version": _from(extras, "SaltStackVersion __saltstack_version__=VERSION")
    | {"__version__": str(extras.VERSION), "__version_info__": extras.VERSION.info},
    "state": {"STATE_INTERNAL_KEYWORDS": frozenset({*GLOBAL, "__id__", "__sls__", "__env__"})},
    "utils.args": _from(helpers, "clean_kwargs invalid_kwargs")
    | {"shlex_split": shlex.split, "split_input": data.split_commas},
    "utils.atomicfile": _from(helpers, "atomic_open") | _from(minion, "safe_atomic_write"),
    "utils.beacons": _from(beacons, "list_to_dict remove_hidden_options"),
    "utils.compat": _from(containers, "cmp"),
    "utils.context": _from(minion, "func_globals_inject"),
    "utils.data": _from(helpers, "decode decode_dict=decode decode_list=decode")
    | _from(helpers, "is_true repack_dictlist")
    | _from(containers, "encode filter_falsey recursive_diff")
    | _from(mappings, "traverse_dict_and_list=traverse traverse_dict=traverse compare_dicts")
    | _from(lists, "compare_lists is_list is_iter flatten sorted_ignorecase")
    | _from(lists, "exactly_n=exactly_n_true exactly_one=exactly_one_true"),
    "utils.dateutils": _from(strings, "strftime"),
    "utils.decorators": _from(decorators, "depends Depends=depends memoize timing ignores_kwargs")
    | _from(decorators, "require_one_of allow_one_of ensure_unicode_args"),
    "utils.decorators.jinja": _from(decorators, "jinja_filter=for_jinja jinja_test=for_jinja")
    | _from(decorators, "jinja_global=for_jinja"),
    "utils.decorators.path": _from(helpers, "which=needs_program which_bin=needs_program"),
    "utils.dictdiffer": _from(extras, "DictDiffer diff=DictDiffer deep_diff")
    | _from(extras, "RecursiveDictDiffer recursive_diff=RecursiveDictDiffer"),
    "utils.dictupdate": _from(helpers, "update")
    | _calling("slsutil", "merge")
    | _from(mappings, "set_dict_key_value update_dict_key_value")
    | _from(mappings, "append_dict_key_value extend_dict_key_value"),
    "utils.event": _from(minion, "get_event"),
    "utils.files": _from(helpers, "fopen flopen mkstemp set_umask")
    | _from(helpers, "remove=remove_file safe_rm=remove_file")
    | _from(system, "is_empty is_text=is_text_file is_binary=is_bin_file list_files")
    | {"rm_rf": files.remove},
    "utils.functools": _from(extras, "alias_function namespaced_function"),
    "utils.hashutils": _from(hashes, "get_hash=file_hashsum random_hash hmac_compute")
    | _from(hashes, "md5_digest=md5 sha1_digest=sha1 sha256_digest=sha256 sha512_digest=sha512")
    | _from(hashes, "base64_b64encode=base64_encode base64_b64decode=base64_decode"),
    "utils.http": _from(helpers, "query"),
    "utils.immutabletypes": _from(containers, "freeze ImmutableDict ImmutableList"),
    "utils.itertools": _from(extras, "split"),
    "utils.jid": _from(jobs, "gen_jid"),
    "utils.job": _from(jobs, "get_keep_jobs_seconds"),
    "utils.json": _from(json, "load loads") | {"dumps": to_json, "dump": helpers.dump_json},
    "utils.minions": _from(minion, "CkMinions"),
    "utils.network": _from(helpers, "mac2eui64")
    | _from(network, "is_ip is_ipv4 is_ipv6 gen_mac")
    | _calling("network", "interfaces ip_addrs ip_addrs6 subnets in_subnet calc_net hw_addr"),
    "utils.odict": {"OrderedDict": OrderedDict},
    "utils.oset": _from(containers, "OrderedSet"),
    "utils.path": _from(system, "which join=path_join")
    | _from(helpers, "which_bin check_or_die")
    | {"os_walk": os.walk, "readlink": os.readlink, "islink": os.path.islink},
    "utils.platform": {f"is_{name}": lambda: False for name in _OTHER_PLATFORMS.split()}
    | {"is_linux": lambda: True},
    "utils.sdb": _from(minion, "sdb_get"),
    "utils.stringutils": _from(helpers, "to_str to_unicode=to_str")
    | _from(strings, "to_bytes to_num is_hex contains_whitespace human_to_bytes")
    | _from(strings, "check_whitelist_blacklist"),
    "utils.templates": _from(helpers, "render_jinja_tmpl"),
    "utils.url": _from(extras, "parse=parse_url create=create_url validate=validate_url"),
    "utils.user": _from(system, "get_uid")
    | {"get_gid": accounts.find_gid, "get_user": lambda: accounts.user_name(os.geteuid())},
    "utils.validate.net": _from(helpers, "ipv4_addr ipv6_addr"),
    "utils.versions": _from(helpers, "LooseVersion version_cmp compare=compare_versions")
    | _from(packaging.version, "Version InvalidVersion parse"),
    "utils.yaml": _from(helpers, "load=load_yaml safe_load=load_yaml")
    | _from(helpers, "dump=dump_yaml safe_dump=dump_yaml get_dumper")
    | {"YAMLError": yaml.YAMLError},
    "utils.yamlencoding": _from(formats, "yaml_dquote yaml_squote yaml_encode"),
}
