a-template-that-is-its-own-source:
  calls: [state.apply main]
  files: {work/app.conf: "port={{ 80 }}\n"}
  sls: |
    @WORK@/app.conf: {file.managed: [source: @WORK@/app.conf, template: jinja]}

keeping-a-source-from-the-tree:
  files: {states/page: "hello\n"}
  calls: [state.apply main]
  sls: |
    @WORK@/kept: {file.managed: [source: salt://page, keep_source: true]}
    @WORK@/from-the-cache:
      file.managed: [source: __slot__:salt:cp.is_cached(salt://page)]

links-to-folders-that-are-not-copied:
  calls: [state.apply main]
  files: {states/site/full/page: "hello\n"}
  setup: |
    cd ../states/site; mkdir empty
    ln -s empty to-empty; ln -s to-empty to-link; ln -s full to-full
  sls: |
    @WORK@/without: {file.recurse: [source: salt://site, keep_symlinks: true]}
    @WORK@/with: {file.recurse: [source: salt://site, keep_symlinks: true, include_empty: true]}

links-whose-target-a-merge-replaces:
  calls: [state.apply main]
  files:
    states/upper/was-folder: "a file\n"
    states/upper/was-file/page: "in a folder\n"
    states/lower/was-folder/page: "hello\n"
    states/lower/was-file: "hello\n"
    states/lower/same: "hello\n"
  setup: |
    cd ../states/lower; ln -s was-folder to-folder; ln -s was-file to-file; ln -s same to-same
  sls: |
    @WORK@/site:
      file.recurse: [source: [salt://upper, salt://lower], merge: true, keep_symlinks: true]

a-clone-whose-url-changes:
  setup: |
    export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.test GIT_AUTHOR_DATE=2020-01-01T00:00Z
    export GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.test GIT_COMMITTER_DATE=2020-01-01T00:00Z
    cd ..
    for name in old new; do
      git init -q -b main $name; echo $name >$name/a; git -C $name add a; git -C $name commit -qm $name
    done
    git clone -q old clone
  calls: [state.apply main, state.apply main, file.read @SITE@/clone/a]
  sls: |
    clone: {git.latest: [name: "@SITE@/new", target: "@SITE@/clone", force_reset: true]}

a-state-built-from-the-steps-of-managed:
  setup: printf 'port=1\n' >old; printf 'x\n' >loose; chmod 666 loose
  calls: [slsutil.renderer salt://sync, state.apply main test=True, state.apply main, state.apply main]
  files:
    states/sync: "{% do salt['saltutil.sync_all']() %}done: true"
    states/app.j2: "port={{ port }}\n"
    states/_states/own.py: |
      def file(name, template):
          owner, variables = [None, None, "0640", None], [{"port": 80}, {"port": 1}]
          source = ["salt://app.j2", None, None]
          result = {"name": name, "result": True, "changes": {}, "comment": ""}
          if __opts__["test"]:
              check = __salt__["file.check_managed_changes"]
              changes = check(name, *source, *owner, template, *variables, "base")
              return {**result, "result": None, "changes": changes}
          fetch = __salt__["file.get_managed"]
          copy, checksum, _ = fetch(name, template, *source, *owner, "base", *variables)
          put = __salt__["file.manage_file"]
          return put(name, copy, result, source[0], checksum, *owner, "base", "")

      def private(name):
          return __salt__["file.check_perms"](name, None, None, None, "0600")[0]
  sls: |
    @WORK@/new: {own.file: [template: jinja]}
    @WORK@/plain: {own.file: [template: null]}
    @WORK@/old: {own.file: [template: jinja]}
    @WORK@/loose: own.private

comparing-a-file-with-given-content:
  files: {work/a: "one\n"}
  calls:
    - file.check_file_meta @WORK@/a '' '' '{}' None None 600 None base contents=two
    - file.check_file_meta @WORK@/b '' '' '{}' None None 600 None base contents=two
