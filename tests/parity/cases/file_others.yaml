copy:
  root: true
  setup: mkdir -p tree/sub into; echo x >file; echo y >tree/sub/y; ln -s sub tree/link; chmod 640 file; echo old | tee kept >forced
  sls: |
    @WORK@/plain: {file.copy: [source: @WORK@/file]}
    @WORK@/owned: {file.copy: [source: @WORK@/file, user: daemon, mode: 600]}
    @WORK@/preserved: {file.copy: [source: @WORK@/file, preserve: true]}
    @WORK@/kept: {file.copy: [source: @WORK@/file]}
    @WORK@/forced: {file.copy: [source: @WORK@/file, force: true]}
    @WORK@/into: {file.copy: [source: @WORK@/file, subdir: true]}
    @WORK@/a/b: {file.copy: [source: @WORK@/file, makedirs: true]}
    @WORK@/no/parent: {file.copy: [source: @WORK@/file]}
    @WORK@/tree-copy: {file.copy: [source: @WORK@/tree, user: daemon, group: bin]}
    @WORK@/none: {file.copy: [source: @WORK@/no-source]}

rename:
  setup: mkdir -p tree/sub old-tree; for name in a b c d kept forced; do echo $name >$name; done; ln -s x link
  sls: |
    @WORK@/new: {file.rename: [source: @WORK@/a]}
    @WORK@/kept: {file.rename: [source: @WORK@/b]}
    @WORK@/forced: {file.rename: [source: @WORK@/c, force: true]}
    @WORK@/x/y: {file.rename: [source: @WORK@/d, makedirs: true]}
    @WORK@/old-tree: {file.rename: [source: @WORK@/tree, force: true]}
    @WORK@/new-link: {file.rename: [source: @WORK@/link]}
    @WORK@/no/parent: {file.rename: [source: @WORK@/b]}

touch:
  calls: [state.apply main test=True, state.apply main]
  setup: touch old
  sls: |
    @WORK@/new: file.touch
    @WORK@/a/b: {file.touch: [makedirs: true]}
    @WORK@/old: {file.touch: [atime: 1000, mtime: 2000]}
    @WORK@/no/parent: file.touch

hardlink:
  setup: for name in target other lone forced; do echo $name >$name; done; ln other moved; mkdir folder
  sls: |
    @WORK@/new: {file.hardlink: [target: @WORK@/target]}
    @WORK@/moved: {file.hardlink: [target: @WORK@/target]}
    @WORK@/lone: {file.hardlink: [target: @WORK@/target]}
    @WORK@/forced: {file.hardlink: [target: @WORK@/target, force: true]}
    @WORK@/a/b: {file.hardlink: [target: @WORK@/target, makedirs: true, dir_mode: 700]}
    @WORK@/folder: {file.hardlink: [target: @WORK@/target]}
    @WORK@/none: {file.hardlink: [target: @WORK@/no-target]}

mknod:
  root: true
  setup: touch file; mkfifo old
  sls: |
    @WORK@/a/pipe: {file.mknod: [ntype: p, user: daemon, mode: 660]}
    @WORK@/old: {file.mknod: [ntype: p]}
    @WORK@/file: {file.mknod: [ntype: p]}
    @WORK@/unknown: {file.mknod: [ntype: x]}

tidied:
  setup: |
    for top in age size both matches folders; do
      mkdir -p $top/sub; echo x >$top/new.log; seq 1000 >$top/sub/big.txt
      touch -d '30 days ago' $top/old.tmp
    done
    mkdir links; ln -s none links/link; touch links/file
  sls: |
    @WORK@/age: {file.tidied: [age: 7, age_size_only: age, time_comparison: mtime]}
    @WORK@/size: {file.tidied: [size: 1k, age: 100]}
    @WORK@/both: {file.tidied: [size: 1k, age: 7, age_size_logical_operator: and]}
    @WORK@/matches: {file.tidied: [matches: ['.*\.(log|txt)'], exclude: [new]]}
    @WORK@/folders: {file.tidied: [matches: ['.*/sub'], full_path_match: true, rmdirs: true]}
    @WORK@/links: {file.tidied: [rmlinks: false]}

retention-schedule:
  setup: |
    mkdir named dated; touch named/README
    for day in 2023-03-01 2023-07-09 2024-02-05 2024-02-06 2024-03-04 2024-03-12 2024-03-13 \
        2024-03-20 2024-03-21 2024-03-22; do
      touch named/db-$day; touch -d "$day 12:00" dated/$day
    done
  sls: |
    @WORK@/named:
      file.retention_schedule:
        - strptime_format: db-%Y-%m-%d
        - retain: {most_recent: 1, first_of_week: 1, first_of_year: all}
    @WORK@/dated: {file.retention_schedule: [retain: {first_of_day: 2, first_of_month: 3, first_of_hour: 1}]}

pruned:
  calls: [state.apply main test=True, state.apply main]
  setup: mkdir -p empty full deep/a/b mixed/a/b mixed/c; touch full/x mixed/c/x
  sls: |
    @WORK@/empty: file.pruned
    @WORK@/full: file.pruned
    @WORK@/deep: {file.pruned: [recurse: true]}
    @WORK@/mixed: {file.pruned: [ignore_errors: true]}
    @WORK@/none: file.pruned

cached:
  files: {states/a: "a\n", work/local: "a\n"}
  calls: [state.apply main, state.apply main]
  sls: |
    salt://a: file.cached
    again: {file.cached: [name: salt://a]}
    drop: {file.not_cached: [name: salt://a]}
    drop-again: {file.not_cached: [name: salt://a]}
    @WORK@/local: {file.cached: [source_hash: 60b725f10c9c85c70d97880dfe8191b3]}
    wrong: {file.cached: [name: @WORK@/local, source_hash: 60b725f10c9c85c70d97880dfe8191b4]}
    local-stays: {file.not_cached: [name: @WORK@/local]}
    salt://none: file.cached
    http://127.0.0.1:1/unverified: file.cached
