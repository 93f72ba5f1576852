"""Salt's Jinja filters and tests. A group of filters is imported when a template first uses one."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

# Each name is a function in the group's module, with an underscore added where Python needs one.
GROUPS = {
    "formats": """yaml json tojson python xml load_yaml load_json load_text yaml_encode yaml_dquote
        yaml_squote dict_to_sls_yaml_params json_query mysql_to_dict""",
    "strings": """regex_search regex_match regex_replace regex_escape quote skip to_bool to_bytes
        to_num str_to_num is_hex contains_whitespace human_to_bytes check_whitelist_blacklist
        to_snake_case to_camelcase strftime date_format method_call""",
    "lists": """sequence is_list is_iter min max avg unique union intersect difference flatten
        symmetric_difference compare_lists exactly_n_true exactly_one_true substring_in_list
        sorted_ignorecase zip zip_longest product compress permutations combinations
        combinations_with_replacement json_encode_list json_decode_list""",
    "mappings": """traverse compare_dicts set_dict_key_value update_dict_key_value to_entries
        append_dict_key_value extend_dict_key_value from_entries json_encode_dict
        json_decode_dict""",
    "hashes": """base64_encode base64_decode md5 sha1 sha256 sha512 hmac hmac_compute uuid
        file_hashsum random_hash rand_str random_str random_sample random_shuffle""",
    "system": "path_join which get_uid is_empty is_text_file is_bin_file list_files",
    "network": """is_ip is_ipv4 is_ipv6 ipaddr ipv4 ipv6 ip_host ipwrap network_hosts network_size
        filter_by_networks gen_mac mac_str_to_bytes dns_check http_query""",
}
_GROUP_OF = {name: group for group, names in GROUPS.items() for name in names.split()}
# Only what is listed counts as pure, so a filter that is added later starts out safe.
_PURE_IN_OTHER_GROUPS = """base64_encode base64_decode md5 sha1 sha256 sha512 hmac hmac_compute uuid
    path_join is_ip is_ipv4 is_ipv6 ipaddr ipv4 ipv6 ip_host ipwrap network_hosts network_size
    filter_by_networks mac_str_to_bytes"""
_PURE = {
    *_PURE_IN_OTHER_GROUPS.split(),
    *" ".join(GROUPS[group] for group in ("formats", "strings", "lists", "mappings")).split(),
} - {"strftime", "date_format"}


def is_pure_filter(name: str) -> bool:
    """Whether the filter answers alike on every machine, and at any time."""
    return name in _PURE if name in _GROUP_OF else name != "random"


class Filters(dict[str, Callable[..., Any]]):
    """Jinja's own filters, less those that Salt replaces, and Salt's."""

    def __init__(self, jinjas: dict[str, Callable[..., Any]]) -> None:
        super().__init__({name: run for name, run in jinjas.items() if name not in _GROUP_OF})

    def __missing__(self, name: str) -> Callable[..., Any]:
        module = importlib.import_module(f"{__name__}.{_GROUP_OF[name]}")
        self[name] = getattr(module, f"{name}_", None) or getattr(module, name)
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in _GROUP_OF or super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401 - this is `get`


def salt_tests() -> dict[str, Callable[..., bool]]:
    return {"list": lambda value: isinstance(value, list), "match": _matches}


def _matches(text: str, rgx: str, ignorecase: bool = False, multiline: bool = False) -> bool:
    from localsalt.render.filters.strings import regex_match

    return regex_match(text, rgx, ignorecase, multiline) is not None
