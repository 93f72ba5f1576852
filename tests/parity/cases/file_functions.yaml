# Each case calls many functions from one template, and writes down what they return.
reading:
  root: true
  calls: [state.apply main]
  setup: |
    mkdir -p tree/sub; printf 'alpha\n# Beta 2\n' >tree/a.txt; seq 1000 >tree/sub/B.log
    ln -s tree/a.txt link; chown 1:2 tree/a.txt; chmod 640 tree/a.txt; touch -d 2001-01-01 tree/sub/B.log
    mkfifo pipe
  sls: |
    {% set f, a, tree = salt.file, "@WORK@/tree/a.txt", "@WORK@/tree" %}
    {% set stats = f.stats("@WORK@/link", "md5") %}
    {% set grep = f.grep(a, "beta", "-i") %}
    @WORK@/answers:
      file.serialize:
        - serializer: json
        - dataset: {{ {
            "exists": [f.file_exists(a), f.file_exists(tree), f.directory_exists(tree),
                       f.path_exists_glob(tree ~ "/*.txt"), f.is_link("@WORK@/link"), f.is_link(a),
                       f.is_fifo("@WORK@/pipe"), f.is_chrdev("/dev/null"), f.is_blkdev(a),
                       f.is_hardlink(a), f.access(a, "x"), f.get_devmm("/dev/null")],
            "paths": [f.dirname(a), f.basename(a), f.join("/a", "b", "c"), f.normpath("a/../b//c"),
                      f.pardir(), f.readlink("@WORK@/link"), f.readlink("@WORK@/link", true)],
            "read": [f.read(a), f.readdir(tree)|sort, f.diskusage(tree)],
            "stats": [stats|list|sort, stats.type, stats.size, stats.sum, stats.target,
                      f.lstat(a)|list|sort, f.statvfs(a)|list|sort],
            "owner": [f.get_user(a), f.get_uid(a), f.get_group(a), f.get_gid(a), f.get_mode(a),
                      f.get_user("@WORK@/link", false), f.user_to_uid("bin"), f.user_to_uid("none"),
                      f.uid_to_user(1), f.group_to_gid("bin"), f.gid_to_group(1)],
            "sums": [f.get_hash(a), f.get_sum(a, "md5"), f.check_hash(a, "md5:" ~ stats.sum),
                     f.check_hash(a, stats.sum), f.check_hash(a, "md5=0"),
                     f.get_source_sum(source_hash=stats.sum)],
            "search": [f.contains(a, " alpha "), f.contains("/none", "a"), f.search(a, "^# B"),
                       f.contains_regex(a, "^Beta"), f.contains_regex(a, "^Beta", "# "),
                       f.contains_glob(a, "*Beta*"), f.search(a, "beta", flags=["IGNORECASE"]),
                       f.search("/none", "a", ignore_if_missing=true), grep.stdout, grep.retcode],
            "sources": f.source_list(["salt://none", a], "h", "base"),
            "rendered": f.apply_template_on_contents("{{ x }}", "jinja", {"x": 1}, {"x": 2}, "base"),
            "diff": f.get_diff(a, "@WORK@/link"),
            "find": [f.find(tree), f.find(tree, type="f", name="*.txt"), f.find(tree, iname="b.*"),
                     f.find(tree, maxdepth=1, mindepth=1), f.find(tree, type="f", size="+1k"),
                     f.find(tree, mtime="+30d"), f.find(tree, type="f", mtime="-1d"),
                     f.find(tree, owner="daemon"), f.find(tree, regex="a.*t"),
                     f.find(tree, type="f", print="name,size,type,mode,user,md5")],
          }|json }}

changing:
  root: true
  calls: [state.apply main]
  setup: mkdir -p tree/sub into empty; touch tree/sub/x.tmp; for name in a b c d e f g; do printf 'one\n#two' >$name; done
  sls: |
    {% set f, w = salt.file, "@WORK@/" %}
    @WORK@/answers:
      file.serialize:
        - serializer: json
        - dataset: {{ [
            f.write(w ~ "written", "x", 2), f.append(w ~ "a", "x", "y"), f.prepend(w ~ "b", args=["k=v"]),
            f.replace(w ~ "c", "o(n)e", "\\1"), f.replace(w ~ "c", "n", "m", dry_run=true),
            f.replace(w ~ "c", "none", "m", show_changes=false),
            f.line(w ~ "d", "new", after="one", mode="ensure"), f.line(w ~ "d", "none", mode="delete"),
            f.blockreplace(w ~ "e", "<", ">", "in\n", append_if_not_found=true, backup=false),
            f.comment(w ~ "f", "^one"), f.uncomment(w ~ "f", "two"), f.comment_line(w ~ "f", "none"),
            f.touch(w ~ "touched"), f.mkdir(w ~ "m/n", "daemon", "bin", "0750"),
            f.makedirs(w ~ "p/q/r", mode=700), f.makedirs(w ~ "p/q/r"),
            f.chown(w ~ "g", "daemon", "bin"), f.chgrp(w ~ "a", "bin"), f.set_mode(w ~ "g", 600),
            f.symlink("g", w ~ "link"), f.lchown(w ~ "link", "bin", "bin"), f.link(w ~ "g", w ~ "hard"),
            f.copy(w ~ "g", w ~ "copy"), f.copy(w ~ "tree", w ~ "tree2", recurse=true),
            f.move(w ~ "touched", w ~ "into"), f.rename(w ~ "written", w ~ "renamed"),
            f.remove(w ~ "hard"), f.remove(w ~ "none"), f.rmdir(w ~ "empty"), f.rmdir(w ~ "into"),
            f.find(w ~ "tree", "delete", name="*.tmp"), f.mknod(w ~ "pipe", "p").changes,
          ]|json }}

cp:
  calls: [state.apply main]
  config: {file_roots: {base: ["@SITE@/states"], dev: ["@SITE@/dev"]}}
  files: {states/app/init.sls: "", states/app/f/a.txt: "{{ word }}\n", states/apple: "x", dev/d.sls: ""}
  setup: ln -s a.txt ../states/app/f/link; mkdir ../states/app/empty; chmod 750 ../states/apple
  sls: |
    {% set cp, w, a = salt.cp, "@WORK@/", "salt://app/f/a.txt" %}
    @WORK@/answers:
      file.serialize:
        - serializer: json
        - dataset: {{ {
            "lists": [cp.envs(), cp.list_states(), cp.list_states("dev"), cp.list_master(),
                      cp.list_master(prefix="app/f"), cp.list_master(prefix="app"),
                      cp.list_master_dirs(prefix="app"), cp.list_master_symlinks()],
            "folders": cp.list_master_dirs(),
            "copies": [cp.get_file(a, w ~ "file"), cp.get_file(a, w ~ "x/y", makedirs=true),
                       cp.get_file("salt://none", w ~ "none"), cp.get_dir("salt://app/f", w ~ "dir"),
                       cp.get_dir("salt://app", w ~ "all"),
                       cp.get_url(a, w ~ "url"), cp.get_url(a, none),
                       cp.get_template(a, w ~ "rendered", word="hi")],
            "text": [cp.get_file_str(a), cp.get_file_str("salt://none")],
            "cache": [cp.is_cached("salt://apple"), salt.file.read(cp.cache_file("salt://apple")),
                      cp.is_cached("salt://apple") == cp.cache_file("salt://apple"),
                      cp.cache_file("salt://none"), cp.cache_dir("salt://app", exclude_pat="*.sls")|length],
            "sums": [cp.hash_file(a), cp.hash_file("salt://none"), cp.hash_file(w ~ "file"),
                     cp.stat_file("salt://apple"), cp.stat_file("salt://none")],
          }|json }}

errors:
  calls:
    - file.read /no/such/file
    - file.stats /no/such/file
    - file.remove relative
