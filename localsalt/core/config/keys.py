"""Salt's minion options that we act on, with their defaults and types."""

from __future__ import annotations

from typing import Any

DEFAULTS: dict[str, Any] = {
    "localsalt": {},
    # Ours too. It stands outside that block, in which version 0.1.0 refuses a key that it lacks.
    "reuse_rendering": True,
    # Identity
    "id": None,
    "append_domain": None,
    "minion_id_caching": True,
    "minion_id_lowercase": False,
    "minion_id_remove_domain": False,
    "grains": {},
    "nodegroups": {},
    "root_dir": "/",
    "default_include": "minion.d/*.conf",
    "file_client": "local",
    "use_master_when_local": False,
    # Files
    "fileserver_backend": ["roots"],
    "file_roots": {"base": ["/srv/salt", "/srv/spm/salt"]},
    "file_ignore_glob": [],
    "file_ignore_regex": [],
    "fileserver_followsymlinks": True,
    "fileserver_ignoresymlinks": False,
    "gitfs_remotes": [],
    "module_dirs": [],
    "states_dirs": [],
    "grains_dirs": [],
    "pillar_dirs": [],
    "utils_dirs": [],
    "render_dirs": [],
    "returner_dirs": [],
    "runner_dirs": [],
    "disable_modules": [],
    "disable_states": [],
    "whitelist_state_modules": [],
    "providers": {},
    "hash_type": "sha256",
    "backup_mode": "",
    # Pillar
    "pillar_roots": {"base": ["/srv/pillar", "/srv/spm/pillar"]},
    "ext_pillar": [],
    "ext_pillar_first": False,
    "exclude_ext_pillar": [],
    "pillarenv": None,
    "pillarenv_from_saltenv": False,
    "pillar_source_merging_strategy": "smart",
    "pillar_merge_lists": False,
    "pillar_includes_override_sls": False,
    "pillar_raise_on_missing": False,
    "decrypt_pillar": [],
    "decrypt_pillar_default": "gpg",
    "gpg_keydir": None,
    # Rendering
    "renderer": "jinja|yaml",
    "renderer_blacklist": [],
    "renderer_whitelist": [],
    "jinja_env": {},
    "jinja_sls_env": {},
    "jinja_trim_blocks": False,
    "jinja_lstrip_blocks": False,
    "allow_undefined": False,
    # States
    "saltenv": None,
    "lock_saltenv": False,
    "state_top": "top.sls",
    "state_top_saltenv": None,
    "top_file_merging_strategy": "merge",
    "env_order": [],
    "default_top": "base",
    "state_auto_order": True,
    "state_queue": False,
    "state_max_parallel": 0,
    "disabled_requisites": [],
    "global_state_conditions": {},
    "failhard": False,
    "test": False,
    "mine_functions": {},
    # The agent
    "schedule": {},
    "startup_states": "",
    "sls_list": [],
    "top_file": "",
    # Output
    "output": None,
    "output_indent": None,
    "color": True,
    "state_output": "full",
    "state_output_diff": False,
    "state_verbose": True,
    "log_level": "warning",
    "log_level_logfile": None,
    "log_file": None,
}

# Where the default's type is not the whole story.
OTHER_TYPES: dict[str, tuple[type, ...]] = {
    "id": (str, int, float),
    "minion_id_remove_domain": (bool, str),
    "default_include": (str, list),
    "fileserver_backend": (list, str),
    "file_ignore_glob": (list, str),
    "file_ignore_regex": (list, str),
    "decrypt_pillar": (list, dict),
    "gpg_keydir": (str,),
    "backup_mode": (str, bool),
    "state_queue": (bool, int),
    "disabled_requisites": (list, str),
}

_GIT_OPTIONS = "base fallback root user password insecure_auth privkey pubkey passphrase "
_GIT_OPTIONS += "ssl_verify refspecs proxy ref_types disable_saltenv_mapping"
_GITFS_OPTIONS = "mountpoint saltenv saltenv_whitelist saltenv_blacklist"

# Acted on, but with no default here. Salt's other options are in `unsupported.py` and
# `without_effect.py`. Any other key may be the user's own, read with `config.get`.
OTHER_KEYS = frozenset(
    [f"gitfs_{option}" for option in f"{_GIT_OPTIONS} {_GITFS_OPTIONS}".split()]
    + [f"git_pillar_{option}" for option in f"{_GIT_OPTIONS} branch env includes".split()]
    + ["include", "environment", "pki_dir", "extension_modules", "transport", "master_shuffle"]
    + ["master", "master_port", "master_type", "master_finger", "proxy_host", "proxy_port"]
    + ["proxy_username", "proxy_password", "no_proxy", "beacons", "reactor"]
    + ["reactor_limits", "reactor_worker_hwm", "reactor_worker_threads", "loop_interval"]
    + ["state_events", "no_return_event", "enable_legacy_startup_events", "master_tops_first"]
    + ["http_request_timeout", "http_max_body", "verify_ssl", "ca_bundle", "pass_to_ext_pillars"]
    + ["grains_deep_merge", "grains_blacklist", "enable_fqdns_grains", "enable_gpu_grains"]
    + ["mine_interval", "mine_enabled", "ipv6"]
    + ["acceptance_wait_time", "acceptance_wait_time_max", "auth_timeout", "autosign_grains"]
    + ["master_alive_interval", "master_failback", "master_failback_interval", "random_master"]
    + ["tcp_keepalive", "tcp_keepalive_idle", "tcp_keepalive_cnt", "tcp_keepalive_intvl"]
    + ["verify_master_pubkey_sign", "always_verify_signature", "master_sign_key_name"]
    + ["minion_sign_messages", "encryption_algorithm", "signing_algorithm", "zmq_filtering"]
    + ["recon_default", "recon_max", "request_channel_timeout", "autoload_dynamic_modules"]
    + ["source_address", "source_interface_name", "source_ret_port", "source_publish_port"]
    + ["process_count_max", "multifunc_ordered", "return", "schedule_returner"]
)
