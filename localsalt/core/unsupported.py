"""Says which of Salt's modules and functions we lack, so that none is taken for a typo.

It is imported only when a name is not found. Whatever exists by now is passed over, so a new module
or function needs no edit here.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cache

from localsalt.core import salt_names

# What the modules manage -> their names, as states and as execution functions.
LEFT_OUT = {
    "containers": "dockerng swarm lxc lxd lxd_* kubernetes helm",
    "RabbitMQ": "rabbitmq rabbitmq_*",
    "issuing certificates": "x509_v2 tls ssh_pki",
    "software RAID": "raid",
    "language version managers": "rvm rbenv pyenv",
    "Mercurial or Subversion": "hg svn",
    "dynamic DNS": "ddns",
    "Windows": "win_* chocolatey reg lgpo lgpo_reg dism dsc psget task wusa certutil powercfg",
    "macOS": "mac_* macpackage macdefaults keychain assistive",
    "the BSDs or Solaris": "sysrc ports pkgng pkgin zone zoneadm zonecfg",
    "cloud APIs": "cloud boto_* boto3_* aws_* azurearm_* libcloud_* s3 keystone* nova neutron*",
    "network devices": "napalm* netacl netconfig netntp netsnmp netusers junos nxos* salt_proxy",
    "stores of secrets": "vault vault_* etcd",
}
# What follows `saltext-` in the name of an extension -> the modules that it has.
_EXTENSIONS = {
    "azurerm": "azurerm_*",
    "boto3": "boto3_*",
    "dockermod": "docker docker_* dockercompose swarm",
    "elasticsearch": "elasticsearch elasticsearch_*",
    "grafana": "grafana grafana4 grafana4_* grafana_*",
    "influxdb": "influxdb influxdb_* influxdb08 influxdb08_*",
    "ldap": "ldap ldap3",
    "mongodb": "mongodb mongodb_*",
    "namecheap": "namecheap_*",
    "napalm": "napalm* netacl netconfig netntp netsnmp netusers",
    "pagerduty": "pagerduty pagerduty_*",
    "splunk": "splunk splunk_search",
    "transactional-update": "transactional_update",
    "vault": "vault vault_*",
    "zabbix": "zabbix zabbix_*",
    "zfs": "zfs zpool",
}
# These have one module, of their own name.
_NAMESAKES = """acme apcups btrfs consul freezer github haproxy helm kubernetes mattermost openscap
    pushover rebootmgr redis servicenow telegram ufw virt zookeeper"""


def explain(kind: str, name: str, ours: Collection[str]) -> str | None:
    """`registry.why_lacking`, given the short names of the functions that the module has here."""
    module, _, short = name.partition(".")
    if ours:
        if short in ours or short not in parts_of(kind).get(module, ()):
            return None
        what = f"this {'state' if kind == 'states' else 'function'} of Salt's"
    elif area := area_of(kind, module):
        what = area
    else:
        return None
    message = f"{name!r} is not supported: localsalt leaves out {what}"
    if extension := extension_of(module):
        message += f"; it is in the extension {extension}"
    return message


def area_of(kind: str, module: str) -> str | None:
    """What a module that is left out would manage; None for any other name."""
    if area := _key_with(LEFT_OUT, module):
        return area
    whole = salt_names.WHOLE_STATES if kind == "states" else salt_names.WHOLE_MODULES
    if module in whole.split() or module in parts_of(kind) or extension_of(module):
        return "this module of Salt's"
    return None


def extension_of(module: str) -> str | None:
    """The package of Salt's extension that has a module, such as `saltext-redis`; else None."""
    name = module if module in _NAMESAKES.split() else _key_with(_EXTENSIONS, module)
    return f"saltext-{name}" if name else None


def _key_with(table: dict[str, str], module: str) -> str | None:
    for key, patterns in table.items():
        if any(fnmatchcase(module, pattern) for pattern in patterns.split()):
            return key
    return None


@cache
def parts_of(kind: str) -> dict[str, list[str]]:
    """Module -> the names that Salt has in it and that we once lacked."""
    text = salt_names.PARTS_OF_STATES if kind == "states" else salt_names.PARTS_OF_MODULES
    entries = re.findall(r"^(\w+):(.*(?:\n .*)*)", text, re.MULTILINE)
    return {module: names.split() for module, names in entries}
