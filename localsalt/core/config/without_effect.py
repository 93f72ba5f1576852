"""Salt's minion options that nothing here reads, and what to say of each.

It is imported only for a config that has a key which `keys.py` lacks.
"""

from __future__ import annotations

import os
from typing import Any

from localsalt.core.config import Config

# What to know instead -> the options. Under Salt, the host or its output would differ for them.
MISSED = {
    "each state runs by itself; list packages in one `pkgs`": "state_aggregate",
    "set the variables in localsalt's own environment": "system-environment",
    "localsalt runs as whoever starts it": "user",
    "set `id`": "id_function",
    "the folders do not depend on the id; set root_dir": "append_minionid_config_dirs",
    "set `localsalt: splay`": "random_startup_delay",
    "set `localsalt: poll`": "gitfs_update_interval git_pillar_update_interval",
    "set `localsalt: fetch_timeout`": "http_connect_timeout fileserver_ftp_timeout",
    "use `localsalt history`, or a returner": "cache_jobs ext_job_cache",
    "only values that arrived encrypted are masked": "pillar_mask_output",
    "a value that does not decrypt always stops the run": "gpg_decrypt_must_succeed",
    "the pillar is compiled for each run, even if its source cannot be reached": (
        "pillar_cache minion_pillar_cache"
    ),
    "the log has one format": (
        "log_datefmt log_datefmt_logfile log_fmt_console log_fmt_logfile log_fmt_jid "
        "log_fmt_minion_id"
    ),
    "log_level holds for every logger": "log_granular_levels",
    "rotate log_file with logrotate": "log_rotate_max_bytes log_rotate_backup_count",
    "state_output and state_verbose shape the output": (
        "state_output_profile state_output_pct state_compress_ids state_output_exclude "
        "state_output_terse state_tabular nested_indent"
    ),
    "use `color`, or --force-color": "color_theme force_color no_color strip_colors",
    "only the built-in outputters exist": "outputter_dirs",
    "no engine is started; use a service, a beacon or the schedule": "engines",
    "there is no Thorium; use the reactor": "thoriumenv thorium_top thorium_roots thorium_interval",
    "set `localsalt: master_allow`": "publisher_acl publisher_acl_blacklist",
    "take the returner out of `return`": "disable_returners",
    "only Python source files are loaded": "cython_enable enable_zip_modules",
    "limit the agent's memory or priority in its unit": "modules_max_memory reactor_niceness",
    "the master's key is always checked": "open_mode",
    "the link is ZeroMQ, with Salt's own encryption": "ssl disable_aes_with_tls",
    "name the master in `master`": "discovery",
    "a new key has 2048 bits": "keysize",
    "no algorithm is switched off; set encryption_algorithm and signing_algorithm": "fips_mode",
    "the agent never gives up on a master": "master_tries auth_tries auth_safemode",
    "set master_alive_interval": "ping_interval",
    "the start event carries no grains": "start_event_grains",
    "no event is sent for a mine update": "mine_return_job",
    "every job runs in a process of its own": "multiprocessing",
    "systemd restarts the agent": "minion_restart_command restart_on_error",
    "upgrade localsalt as a package": "update_url update_restart_services",
    "there are no range targets": "range_server",
    "there are no feature switches": "features",
    "set `localsalt: metrics_file`; nothing is traced": "metrics tracing",
    "set enable_gpu_grains": "enable_lspci",
}
# Those of `MISSED` that ask for what we do anyway with this value, and not with a false one.
_AS_WE_ARE = {
    "pillar_mask_output": True,
    "gpg_decrypt_must_succeed": True,
    "state_output_profile": True,
    "multiprocessing": True,
    "keysize": 2048,
    "master_tries": -1,
}
# These tune parts of Salt that we have no need of, or are for other systems or for a master.
NEEDLESS = """
    auth_retries auto_accept autosign_timeout beacons_before_connect cache cache_sreqs cachedir
    clean_dynamic_modules cluster_mode cmd_safe conf_file config_dir decrypt_pillar_delimiter
    decrypt_pillar_renderers event_match_type file_buffer_size file_recv file_recv_max_size
    git_pillar_depth git_pillar_global_lock git_pillar_provider gitfs_depth gitfs_global_lock
    gitfs_provider gpg_cache gpg_cache_backend gpg_cache_ttl grains_cache grains_cache_expiration
    grains_refresh_every grains_refresh_pre_exec hgfs_update_interval interface ipc_mode
    ipc_write_buffer keys.cache_driver local master_uri_format max_event_size minion_jid_queue_hwm
    minionfs_update_interval on_demand_ext_pillar optimization_order password permissive_pki_access
    pidfile pillar.cache_driver pillar_cache_backend pillar_cache_ttl pub_ret random_reauth_delay
    reactor_refresh_interval recon_randomize rejected_retry request_channel_tries
    resolve_dns_fallback resource_pillar_key retry_dns retry_dns_count return_retry_timer
    return_retry_timer_max return_retry_tries roots_update_interval s3fs_update_interval
    salt_cp_chunk_size scheduler_before_connect sign_pub_messages snapper_states_config sock_dir
    sock_pool_size ssh_merge_pillar svnfs_update_interval syndic_finger syndic_retries
    tcp_authentication_retries tcp_pub_port tcp_pull_port tcp_reconnect_backoff unique_jid
    use_os_truststore username verify_env zmq_monitor
"""
NEEDLESS_FAMILIES = ("saltpip_", "winrepo_")
_ADVICE = {key: advice for advice, keys in MISSED.items() for key in keys.split()}


def names() -> list[str]:
    """The options of this file, for suggestions."""
    return [*_ADVICE, *NEEDLESS.split()]


def tell_of(config: Config, key: str) -> bool:
    """Add the warning or the note that a given option needs. False if it is none of these."""
    if key in _ADVICE:
        if not _asks_for_what_we_do(key, config.given[key]):
            cause = f"{key} is not supported, and has no effect: {_ADVICE[key]}"
            config.warnings.append(str(config.error(cause, key)))
        return True
    if key in NEEDLESS.split() or key.startswith(NEEDLESS_FAMILIES):
        config.needless.append(key)
        return True
    return False


def _asks_for_what_we_do(key: str, value: Any) -> bool:
    if value is None:
        return True
    if key == "user":
        return _uid_of(str(value)) == os.geteuid()
    return value == _AS_WE_ARE[key] if key in _AS_WE_ARE else not value


def _uid_of(user: str) -> int | None:
    import pwd

    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError:
        return None
