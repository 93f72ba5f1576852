hosts:
  config: &hosts {hosts.file: '@WORK@/hosts'}
  files: &hosts-file
    work/hosts: |
      127.0.0.1 localhost

      # Servers
      192.0.2.1   old web # the first
      192.0.2.2 db
      192.0.2.2 db2
      192.0.2.3 gone
      ::1 localhost ip6-localhost
  sls: |
    web: {host.present: [ip: ['::1', 192.0.2.9], clean: true]}
    cache: {host.present: [ip: 192.0.2.2, comment: shared]}
    localhost: {host.present: [ip: 127.0.0.1]}

hosts-absent-and-only:
  config: *hosts
  files: *hosts-file
  sls: |
    old: {host.absent: [ip: 192.0.2.1]}
    gone: {host.absent: [ip: 192.0.2.3]}
    never: {host.absent: [ip: 192.0.2.4]}
    192.0.2.2: {host.only: [hostnames: [b, a]]}
    192.0.2.7: {host.only: [hostnames: new]}
    '::1': {host.only: [hostnames: []]}

hosts-functions:
  config: *hosts
  files: *hosts-file
  calls:
    - hosts.list_hosts
    - hosts.get_ip db2
    - hosts.get_alias 192.0.2.2
    - hosts.has_pair 192.0.2.1 web
    - hosts.set_host 192.0.2.3 'a b' comment=note
    - hosts.rm_host 192.0.2.2 db
    - hosts.add_host 192.0.2.2 db3
    - hosts.set_comment 192.0.2.2 databases

fstab:
  files: &fstab
    work/fstab: |
      # <file system> <mount point> <type> <options> <dump> <pass>
      UUID=1234 /  ext4 errors=remount-ro,noatime 0 1
      /dev/sdx1 /old ext4 defaults
      /dev/sdx2 /kept ext4 defaults 0 2
      tmpfs /scratch tmpfs size=1m 0 0
  sls: |
    {% set common = "config: '@WORK@/fstab', mount: false" %}
    UUID=1234:
      mount.fstab_present: [{{ common }}, fs_file: /, fs_vfstype: ext4, fs_mntops: [noatime, errors=remount-ro], fs_passno: 1]
    /dev/sdx1: {mount.fstab_present: [{{ common }}, fs_file: /new/, fs_vfstype: xfs]}
    /dev/sdx2: {mount.fstab_present: [{{ common }}, fs_file: /other, fs_vfstype: xfs, not_change: true]}
    tmpfs: {mount.fstab_present: [{{ common }}, fs_file: /second, fs_vfstype: tmpfs]}
    /dev/sdx3: {mount.fstab_present: [{{ common }}, fs_file: /scratch, fs_vfstype: ext4, match_on: name]}

fstab-absent:
  files: *fstab
  calls:
    - mount.fstab @WORK@/fstab
    - state.apply main test=True
    - state.apply main
    - state.apply main
  sls: |
    /dev/sdx1: {mount.fstab_absent: [config: '@WORK@/fstab', fs_file: /old]}

logrotate:
  files:
    work/logrotate.conf: |
      # How often
      weekly
      rotate 4
      dateext
      include @WORK@/logrotate.d
    work/logrotate.d/app: |
      # The application
      /var/log/app.log {
        missingok
        rotate 2
        create 0640 root adm
        postrotate
          kill -HUP 1
        endscript
      }
  calls:
    - state.apply main test=True
    - state.apply main
    - state.apply main
    - logrotate.show_conf @WORK@/logrotate.conf
  sls: |
    {% set file = "conf_file: '@WORK@/logrotate.conf'" %}
    number: {logrotate.set: [{{ file }}, key: rotate, value: '8']}
    flag: {logrotate.set: [{{ file }}, key: compress, value: true]}
    removed: {logrotate.set: [{{ file }}, key: dateext, value: false]}
    in-block: {logrotate.set: [{{ file }}, key: /var/log/app.log, value: rotate, setting: 5]}
    from-block: {logrotate.set: [{{ file }}, key: /var/log/app.log, value: create, setting: false]}
    new-block: {logrotate.set: [{{ file }}, key: /var/log/new.log, value: size, setting: 1M]}
