tar:
  setup: &archives |
    mkdir -p ../src/app/bin ../states && cd ../src
    echo one >app/a.txt; echo run >app/bin/run; chmod 775 app/bin/run; chmod 750 app/bin
    ln -s bin/run app/link; ln app/a.txt app/hard
    for end in tar tar.gz tar.bz2 tar.xz; do tar --sort=name -caf ../app.$end app; done
    tar --sort=name -cf ../dot.tar -C app .
    tar -cf ../flat.tar -C app a.txt bin/run
    python3 -m zipfile -c ../app.zip app/bin app/a.txt
    cp ../app.tar.gz ../states
  sls: |
    {% for end in ["tar", "tar.gz", "tar.bz2", "tar.xz"] %}
    @WORK@/{{ end }}:
      archive.extracted: [source: "@SITE@/app.{{ end }}"]
    {% endfor %}
    @WORK@/dot:
      archive.extracted: [source: "@SITE@/dot.tar"]
from the tree:
  setup: *archives
  sls: |
    @WORK@/out:
      archive.extracted: [source: salt://app.tar.gz, trim_output: 2, keep: False]
zip:
  setup: *archives
  sls: |
    @WORK@/out:
      archive.extracted: [source: "@SITE@/app.zip", enforce_toplevel: False]
    @WORK@/plain:
      archive.extracted:
        [source: "@SITE@/app.zip", enforce_toplevel: False, extract_perms: False, trim_output: 1]
top level is enforced:
  setup: *archives
  sls: |
    @WORK@/zip:
      archive.extracted: [source: "@SITE@/app.zip"]
    @WORK@/tar:
      archive.extracted: [source: "@SITE@/flat.tar"]
options:
  setup: *archives
  sls: |
    @WORK@/stripped:
      archive.extracted:
        [source: "@SITE@/app.tar.gz", options: z --strip-components=1, enforce_toplevel: False]
    @WORK@/masked:
      archive.extracted: [source: "@SITE@/app.tar", options: --no-same-permissions --no-same-owner]
selection and renaming:
  setup: *archives
  calls: [state.apply main]
  sls: |
    @WORK@/less:
      archive.extracted: [source: "@SITE@/app.tar", options: --exclude=bin]
    @WORK@/only:
      archive.extracted: [source: "@SITE@/app.tar", options: "--wildcards '*/bin/r*'"]
    @WORK@/renamed:
      archive.extracted: [source: "@SITE@/app.tar", options: '--transform "s,^\(a\)pp,\1-&,"']
owner:
  root: true
  setup: *archives
  sls: |
    @WORK@/all:
      archive.extracted: [source: "@SITE@/app.tar", user: daemon, group: bin]
    @WORK@/part:
      archive.extracted:
        [source: "@SITE@/app.tar", group: bin, enforce_ownership_on: "@WORK@/part/app/bin"]
    @WORK@/dot:
      archive.extracted: [source: "@SITE@/dot.tar", user: daemon]
what is there already:
  setup: *archives
  files:
    work/kept/app/a.txt/x: x
    work/forced/app/a.txt/x: x
    work/clean/app/old: x
    work/clean/other: x
    work/parent/other: x
    work/over/app/a.txt: x
  calls: [state.apply main]
  sls: |
    @WORK@/kept:
      archive.extracted: [source: "@SITE@/app.tar"]
    @WORK@/forced:
      archive.extracted: [source: "@SITE@/app.tar", force: True]
    @WORK@/clean:
      archive.extracted: [source: "@SITE@/app.tar", clean: True]
    @WORK@/parent:
      archive.extracted: [source: "@SITE@/app.tar", clean_parent: True]
    @WORK@/over:
      archive.extracted: [source: "@SITE@/app.tar", overwrite: True]
    @WORK@/skipped:
      archive.extracted: [source: "@SITE@/app.tar", if_missing: "@WORK@/kept"]
    @WORK@/wrong:
      archive.extracted: [source: "@SITE@/app.tar", source_hash: md5=0123456789abcdef0123456789abcdef]
functions:
  root: true  # tar keeps modes only for root
  setup: *archives
  calls:
    - archive.list @SITE@/app.tar.xz
    - archive.list @SITE@/app.tar verbose=True strip_components=1
    - archive.list @SITE@/app.zip verbose=True
    - archive.is_encrypted @SITE@/app.zip
    - archive.unzip @SITE@/app.zip @WORK@/out excludes=a.txt
    - archive.zip @SITE@/new.zip bin cwd=@WORK@/out
    - archive.tar xvf @SITE@/flat.tar dest=@WORK@/out
