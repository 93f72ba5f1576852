"""The names in Salt 3006 and 3008 that localsalt did not have when they were listed.

Whatever reads them passes over any that exists by now. So a new module or function needs no edit
here. `WHOLE_*` are modules, less those that `unsupported.py` names itself.
`PARTS_OF_*` give the functions too, of modules that we have or are likely to add.
"""

WHOLE_STATES = """
ansible appx apt artifactory at augeas bigip bower btrfs buildout cabal ceph chef chronos_job cimc
cisconso composer consul cryptdev csf cyg dellchassis disk drac dsc_resource dvs elasticsearch
elasticsearch_index elasticsearch_index_template eselect esxcluster esxdatacenter esxi esxvm ethtool
firewall github glance_image glassfish glusterfs gnomedesktop grafana grafana4_dashboard
grafana4_datasource grafana4_org grafana4_user grafana_dashboard grafana_datasource heat
highstate_doc icinga2 idem ifttt incron influxdb08_database influxdb08_user
influxdb_continuous_query influxdb_database influxdb_retention_policy influxdb_user infoblox_a
infoblox_cname infoblox_host_record infoblox_range ipmi ipset jboss7 jenkins kapacitor keyboard
keystore layman ldap license logadm lvs_server lvs_service makeconf marathon_app memcached modjk
modjk_worker mongodb_database mongodb_user monit mssql_database mssql_login mssql_role mssql_user
msteams nexus nfs_export ntp openstack_config openvswitch_bridge openvswitch_db openvswitch_port
opsgenie pagerduty pagerduty_escalation_policy pagerduty_schedule pagerduty_service pagerduty_user
panos pbm pcs pecl pkgbuild portage_config powerpath probes process proxy pushover pyrax_queues
quota rbac rdp redis restconf rsync serverdensity_device shortcut smartos smtp snapper solrcloud
splunk splunk_search sqlite3 status statuspage supervisord sysfs syslog_ng system telemetry_alert
tomcat trafficserver tuned uptime vagrant vbox_guest victorops virt winrepo wordpress wua xattr xml
xmpp zabbix_action zabbix_host zabbix_hostgroup zabbix_mediatype zabbix_template zabbix_user
zabbix_usergroup zabbix_usermacro zabbix_valuemap zenoss zfs zk_concurrency zookeeper zpool
"""

PARTS_OF_STATES = """
blockdev: tuned
gpg: absent present
grains: make_hashable
kernelpkg: latest_active latest_installed latest_wait
pip: pip_has_exceptions_mod pip_has_internal_exceptions_mod purge_pip
pkg: patch_downloaded patch_installed
raid: absent present
salt: parallel_runners
saltutil: sync_clouds sync_engines sync_executors sync_log_handlers sync_matchers sync_output
    sync_outputters sync_proxymodules sync_renderers sync_resources sync_returners sync_sdb
    sync_serializers sync_thorium sync_tops sync_wrapper
selinux: module_install
tls: valid_certificate
x509: certificate_managed certificate_managed_ssh crl_managed csr_managed pem_managed
    private_key_managed private_key_managed_ssh
"""

WHOLE_MODULES = """
ansible apcups apf appx aptly artifactory at auditpol augeas autoruns bamboohr baredoc
bcache bgp bigip bluetooth bower bridge btrfs buildout cabal capirca cassandra_cql celery ceph
chassis chef chronos chroot cimc ciscoconfparse cisconso composer consul container_resource cpan
cryptdev csf cyg daemontools datadog desktop devinfo devmap django dnsmasq drac dracr drbd
dsc_resource eix elasticsearch eselect esxcluster esxdatacenter esxi esxvm ethtool extfs firewall
fmadm freebsd_update freezer gcp genesis gentoolkit github glanceng glassfish glusterfs gnome
google_chat grafana4 grub guestfs hadoop haproxy heat highstate_doc icinga2 idem ifttt ilo imgadm
incron influxdb influxdb08 infoblox inspector introspect iosconfig ipmi ipset iwtools jail jboss7
jboss7_cli jenkins jira k8s kapacitor kerberos key keyboard keystore kubeadm layman ldap ldap3
license locate logadm lvs makeconf mandrill marathon mattermost mdata memcached modjk mongodb monit
moosefs mssql msteams munin nacl nagios nagios_rpc namecheap_domains namecheap_domains_dns
namecheap_domains_ns namecheap_ssl namecheap_users net netbox netmiko netscaler nexus nfs3 nginx
nictagadm nix nspawn ntp omapi openscap openstack_config openstack_mng openvswitch opsgenie oracle
osquery out pagerduty pagerduty_util pam panos parallels pcs pecl peeringdb pf
pkg_resource pkgbuild pkgutil portage_config postfix poudriere power powerpath probes proxy puppet
purefa purefb pushbullet pushover pyeapi qemu_img qemu_nbd quota rallydev random_org rbac rdp
rebootmgr redis rest_sample_utils restartcheck restconf ret riak route rsync runit s6 saltcheck
saltcloud scp scsi seed sensehat sensors serverdensity_device servicenow shortcut smbios smtp
snapper snmp softwareupdate solr solrcloud splunk splunk_search sqlite3 statuspage supervisord swift
sysbench sysfs syslog_ng system_profiler telegram telemetry test_virtual textfsm tomcat
trafficserver transactional_update travisci tuned twilio udev uptime users uwsgi vagrant varnish
vbox_guest vboxmanage vcenter victorops virt vmadm vmctl vsphere winrepo wordpress xattr xfs xml
xmpp yaml zabbix zenoss zfs zk_concurrency znc zookeeper zpool
"""

PARTS_OF_MODULES = """
apache: directives server_status useradd userdel vhosts
archive: rar unrar
asymmetric: sign
cmd: powershell powershell_all shell_info tty
config: gather_bootstrap_script
cp: cache_file_ssh cache_local_file hash_file_ssh list_minion push push_dir recv recv_chunked
cron: write_cron_file_verbose
data: cas clear dump get has_key items keys load pop update values
disk: dump format get_fstype_from_path hdparms hpa iostat resize2fs smart_attributes tune wipe
dnsutil: MX NS SPF hosts_append hosts_remove parse_zone
docker: apply build call commit compare_container compare_container_networks compare_containers
    compare_networks connect_container_to_network connected copy_from copy_to cp create
    create_network create_volume dangling depends diff disconnect_all_containers_from_network
    disconnect_container_from_network exists export freeze get_client_args highstate history images
    import info inspect inspect_container inspect_image inspect_network inspect_volume kill layers
    list_containers list_tags load login logout logs networks pause pid port prune ps pull push
    remove_network remove_volume rename resolve_image_id resolve_tag restart retcode rm rmi run
    run_all run_container run_stderr run_stdout save script script_retcode search signal sls
    sls_build start state stop tag top unfreeze unpause version volumes wait
file: check_file_meta check_managed check_managed_changes check_perms chpgrp extract_hash
    get_attributes get_managed get_pgid get_pgroup list_backups_dir manage_file
    mknod_blkdev mknod_chrdev mknod_fifo open_files psed sed sed_contains seek_write
    set_attributes set_perms truncate version version_details
git: list_worktrees merge_tree worktree_add worktree_prune worktree_rm
gpg: create_key decrypt delete_key encrypt export_key get_key get_secret_key import_key list_keys
    list_secret_keys read_key receive_keys search_keys sign trust_key verify
group: list_groups
http: update_ca_bundle
ip: build_bond disable enable get_all_interfaces get_bond get_default_gateway get_interface_index
    get_interface_new get_interfaces_details get_subnet_length is_disabled is_enabled
    list_interfaces netplan_active nm_managed raw_interface_configs set_dhcp_all set_dhcp_dns
    set_dhcp_ip set_dhcp_linklocal_all set_dhcp_only_all set_ethercat set_interface
    set_linklocal_only_all set_static_all set_static_dns set_static_ip
kernelpkg: cleanup latest_available remove upgrade upgrade_available
lowpkg: bin_pkg_info checksum diff file_dict file_list info list_pkgs modified owner unpurge verify
    version_cmp
match: data
mine: get_docker
minion: kill restart
mount: automaster delete_mount_cache filesystems is_fuse_exec read_mount_cache rm_automaster
    rm_filesystems rm_vfstab set_automaster set_filesystems set_vfstab vfstab write_mount_cache
mysql: free_slave tokenize_grant
network: dig get_bufsize interfaces_names ip_neighs ip_neighs6 ipneighs ipneighs6 mod_bufsize
    nslookup traceroute wol
partition: check cp rescue resize
pillar: ext
pkg: add_repo audit backup check check_db check_extra_requirements clean clean_locks clean_metadata
    collect_garbage compare_versions delete depclean diff download ex_mod_init fetch genrepo
    get_fmri get_locked_packages get_package_info get_repo_data get_selections group_diff
    group_install group_list groupinstall homebrew_prefix info info_available installed is_installed
    list_available list_installed_patches list_installed_patterns list_locked list_locks
    list_patches list_patterns list_products list_provides lock locked modified parse_arch
    parse_config porttree_matches resolve_capabilities restore search set_selections show stats
    uninstall unlock update update_package_site updating verify version_clean which
ps: disk_io_counters get_users lsof netstat psaux ss status
publish: full_data publish runner
raid: add assemble create destroy detail examine list save_config stop
saltutil: clear_job_cache cmd cmd_iter find_cached_job list_extmods mmodule refresh_matchers
    refresh_resources regen_keys revoke_auth runner sync_clouds sync_executors sync_log_handlers
    sync_outputters sync_proxymodules sync_resources sync_thorium sync_tops sync_wrapper update
    wheel
schedule: copy move postpone_job skip_job
sdb: get_or_set_hash
service: create create_win_salt_restart_task delete execs execute_salt_restart_task firstboot
    full_restart get_service_name get_stopped getsid info launchctl list loaded modify run running
    zap
shadow: get_account_created get_change get_expire get_last_change get_login_failed_count
    get_login_failed_last get_maxdays locked login_failures require_password_change set_change
    unlock unlock_account verify_password
slack: find_room find_user list_rooms list_users
state: clear_cache get_pauses graph graph_highstate pause pkg resume soft_kill
status: all_status cpuload custom master ping_master proxy_reconnect saltmem w
sys: list_renderers list_returner_functions list_returners list_runner_functions list_runners
    renderer_doc returner_argspec returner_doc runner_argspec runner_doc state_schema
system: get_boot_arch get_computer_description get_disable_keyboard_on_lock get_domain_workgroup
    get_hostname get_pending_component_servicing get_pending_computer_name get_pending_domain_join
    get_pending_file_rename get_pending_reboot get_pending_reboot_details get_pending_servermanager
    get_pending_update get_pending_windows_update get_remote_events get_remote_login
    get_restart_delay get_startup_disk get_subnet_name get_system_info has_settable_hwclock
    join_domain list_startup_disks lock restart set_boot_arch set_computer_description
    set_disable_keyboard_on_lock set_domain_workgroup set_hostname set_remote_events
    set_remote_login set_restart_delay set_startup_disk set_subnet_name set_system_date
    set_system_date_time set_system_time shutdown_abort shutdown_hard sleep start_time_service
    stop_time_service unjoin_domain
temp: dir file
test: attr_call missing_func module_report not_loaded opts_pkg providers stack try tty
timezone: get_date get_time get_time_server get_using_network_time list list_zones set_date set_time
    set_time_server set_using_network_time
tls: ca_exists cert_base_path cert_info create_ca create_ca_signed_cert create_csr create_empty_crl
    create_pkcs12 create_self_signed_cert get_ca get_ca_signed_cert get_ca_signed_key
    get_expiration_date get_extensions maybe_fix_ssl_version revoke_cert set_ca_path validate
user: addgroup chloginclass chprofile current disable_auto_login enable_auto_login getUserSid
    get_auto_login get_loginclass get_user_sid removegroup setpassword update
virtualenv: get_resource_content get_resource_path virtualenv_ver
x509: create_certificate create_certificate_ssh create_crl create_csr create_private_key
    encode_certificate encode_crl encode_csr encode_private_key expired expires get_pem_entries
    get_pem_entry get_private_key_size get_public_key get_signing_policy read_certificate
    read_certificates read_crl read_csr sign_remote_certificate verify_crl verify_private_key
    verify_signature will_expire write_pem
"""
