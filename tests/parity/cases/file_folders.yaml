directory:
  setup: mkdir old slash; touch file forced backed-up; ln -s old link
  sls: |
    @WORK@/new: file.directory
    @WORK@/mode: {file.directory: [mode: 700]}
    @WORK@/a/b/c: {file.directory: [dir_mode: 2750, makedirs: true]}
    @WORK@/old: {file.directory: [dir_mode: '0711']}
    @WORK@/slash/: {file.directory: [mode: 750]}
    @WORK@/link: file.directory
    @WORK@/file: file.directory
    @WORK@/forced: {file.directory: [force: true]}
    @WORK@/backed-up: {file.directory: [backupname: @WORK@/backup]}
    no-link: {file.directory: [name: @WORK@/link, allow_symlink: false]}
    relative: {file.directory: [name: some/where]}

directory-failures:
  calls: [state.apply main]
  setup: mkdir old; ln -s old link
  sls: |
    @WORK@/no/parent: file.directory
    @WORK@/user: {file.directory: [user: no-such-user]}
    word: {file.directory: [name: @WORK@/old, recurse: [owner]]}
    not-a-list: {file.directory: [name: @WORK@/old, recurse: true]}
    both: {file.directory: [name: @WORK@/old, clean: true, max_depth: 1]}
    @WORK@/link: {file.directory: [force: true]}

directory-recurses:
  root: true
  setup: |
    touch outside
    for top in all files dirs depth silent children part follow; do
      mkdir -p $top/sub/deep; touch $top/f $top/sub/g
    done
    ln -s ../outside all/link; touch followed; ln -s ../followed follow/link
  sls: |
    @WORK@/all:
      file.directory:
        - user: daemon
        - group: bin
        - dir_mode: 750
        - file_mode: 640
        - recurse: [user, group, mode]
    @WORK@/files: {file.directory: [mode: 700, recurse: [mode, ignore_dirs]]}
    @WORK@/dirs: {file.directory: [mode: 700, recurse: [mode, ignore_files]]}
    @WORK@/depth: {file.directory: [user: daemon, recurse: [user], max_depth: 1]}
    @WORK@/silent: {file.directory: [user: daemon, recurse: [user, silent]]}
    @WORK@/children: {file.directory: [user: daemon, recurse: [user], children_only: true]}
    @WORK@/part: {file.directory: [user: daemon, mode: 700, recurse: [user]]}
    @WORK@/follow: {file.directory: [user: daemon, recurse: [user], follow_symlinks: true]}

directory-cleans:
  files: {states/tree/t: "t\n"}
  setup: |
    mkdir -p a/stray/sub b/own c/tree outside; touch a/stray/sub/x a/x.keep outside/y b/own/z
    ln -s ../outside b/link; touch c/tree/old
  sls: |
    @WORK@/a: {file.directory: [clean: true, exclude_pat: '*.keep']}
    @WORK@/b:
      file.directory:
        - clean: true
        - require: [file: by-id, file: @WORK@/b/own]
    by-id: {file.managed: [name: @WORK@/b/deep/one, contents: x, makedirs: true]}
    @WORK@/b/own: file.directory
    @WORK@/b/two: {file.managed: [contents: x, require_in: [file: @WORK@/b]]}
    @WORK@/c/tree: {file.recurse: [source: salt://tree]}
    @WORK@/c: {file.directory: [clean: true, require: [file: @WORK@/c/tree]]}

absent-exists-missing:
  setup: mkdir -p tree/sub kept; touch file tree/sub/x kept/y; ln -s kept link; ln -s none dangling
  sls: |
    @WORK@/file: file.absent
    @WORK@/tree/: file.absent
    @WORK@/link: file.absent
    @WORK@/dangling: file.absent
    @WORK@/none: file.absent
    relative: file.absent
    is-there: {file.exists: [name: @WORK@/kept]}
    is-not-there: {file.exists: [name: @WORK@/none]}
    is-missing: {file.missing: [name: @WORK@/none]}
    is-not-missing: {file.missing: [name: @WORK@/kept]}

symlink:
  root: true
  setup: touch file forced; ln -s old moved; ln -s x right; ln -s x owned; ln -s x theirs; chown -h 1:1 theirs
  sls: |
    @WORK@/new: {file.symlink: [target: /no/such/place]}
    @WORK@/moved: {file.symlink: [target: new]}
    @WORK@/right: {file.symlink: [target: x]}
    @WORK@/owned: {file.symlink: [target: x, user: daemon]}
    @WORK@/theirs: {file.symlink: [target: y, inherit_user_and_group: true]}
    @WORK@/file: {file.symlink: [target: x]}
    @WORK@/forced: {file.symlink: [target: x, force: true]}
    @WORK@/a/b: {file.symlink: [target: x, makedirs: true, mode: 750, user: daemon, group: bin]}
    @WORK@/no/parent: {file.symlink: [target: x]}

symlink-over-something:
  calls: [state.apply main, state.apply main]
  setup: mkdir folder; touch folder/x file atomic taken taken.old forced; echo old >forced.old
  sls: |
    @WORK@/folder: {file.symlink: [target: x, backupname: @WORK@/folder.old]}
    @WORK@/file: {file.symlink: [target: x, backupname: file.old]}
    @WORK@/atomic: {file.symlink: [target: x, atomic: true]}
    @WORK@/taken: {file.symlink: [target: x, backupname: taken.old]}
    @WORK@/forced: {file.symlink: [target: x, backupname: forced.old, force: true]}

recurse:
  files: &tree
    states/t/a.conf: "a {{ 1 + 1 }}\n"
    states/t/run.sh: "run\n"
    states/t/sub/b.conf: "b\n"
    states/u/a.conf: "other\n"
    states/u/extra: "extra\n"
  setup: chmod 755 ../states/t/run.sh; mkdir ../states/t/empty; ln -s a.conf ../states/t/link
  sls: |
    @WORK@/plain: {file.recurse: [source: salt://t]}
    @WORK@/x/modes/: {file.recurse: [source: salt://t/, file_mode: 640, dir_mode: 750]}
    @WORK@/keep: {file.recurse: [source: salt://t, file_mode: keep]}
    @WORK@/rendered: {file.recurse: [source: salt://t, template: jinja, maxdepth: 0]}
    @WORK@/included: {file.recurse: [source: salt://t, include_pat: '*.conf', exclude_pat: 'E@^sub']}
    @WORK@/links: {file.recurse: [source: salt://t, keep_symlinks: true]}
    @WORK@/first: {file.recurse: [source: [salt://none, salt://u, salt://t]]}
    @WORK@/merged: {file.recurse: [source: [salt://u, salt://t], merge: true]}
    @WORK@/none: {file.recurse: [source: salt://none]}
    @WORK@/mode: {file.recurse: [source: salt://t, mode: 644]}
    @WORK@/url: {file.recurse: [source: /etc]}

recurse-over-old-files:
  root: true
  files: *tree
  setup: |
    for top in update keep clean; do
      mkdir -p $top/sub; echo old >$top/a.conf; echo stray >$top/sub/stray; echo log >$top/x.log
    done
    mkdir -p kinds/a.conf; touch kinds/sub
  sls: |
    @WORK@/update: {file.recurse: [source: salt://t, user: daemon, dir_mode: 750]}
    @WORK@/keep: {file.recurse: [source: salt://t, replace: false]}
    @WORK@/clean: {file.recurse: [source: salt://t, clean: true, exclude_pat: '*.log']}
    @WORK@/kinds: {file.recurse: [source: salt://t, clean: true]}

recurse-includes-empty-folders:
  files: {states/t/a: "a\n"}
  setup: mkdir ../states/t/empty
  calls: [state.apply main, state.apply main]
  sls: |
    @WORK@/t: {file.recurse: [source: salt://t, include_empty: true]}

recurse-tells-templates-their-place:
  files: {states/t/a: "{{ name }} {{ source }} {{ word }}\n"}
  sls: |
    @WORK@/t: {file.recurse: [source: salt://t, template: jinja, context: {word: w}]}
