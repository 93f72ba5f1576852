replace:
  setup: |
    for name in groups count flags append prepend own-line present literal hidden suffix real; do
      printf 'Port 22\nport 23\nPort 24' >$name
    done
    printf 'a=1\r\nb=2\r\n' >crlf; : >empty; ln -s real link; printf 'a\0b' >binary; chmod 640 groups
    printf 'caf\351 1\n' >latin; printf 'a\n' >one; ln one two
  sls: |
    {% macro replace(name, pattern, repl, more="") -%}
    @WORK@/{{ name }}: {file.replace: [pattern: '{{ pattern }}', repl: '{{ repl }}', {{ more }}]}
    {%- endmacro %}
    {{ replace("groups", "^Port (\\d+)$", "Listen \\1") }}
    {{ replace("count", "^Port 2\\d+", "Port 2222", "count: 1, backup: false") }}
    {{ replace("flags", "^port.*", "Off", "flags: [IGNORECASE, multiline]") }}
    {{ replace("append", "^User .*", "User app", "append_if_not_found: true") }}
    {{ replace("prepend", "^User .*", "User app", "prepend_if_not_found: true") }}
    {{ replace("own-line", "^x", "y", "append_if_not_found: true, not_found_content: z") }}
    {{ replace("present", "^nothing", "port 23", "append_if_not_found: true") }}
    {{ replace("literal", "23", "a\\1", "backslash_literal: true") }}
    {{ replace("hidden", "23", "0", "show_changes: false") }}
    {{ replace("suffix", "23", "0", "backup: .old") }}
    {{ replace("link", "23", "0") }}
    {{ replace("crlf", "a=1", "a=é") }}
    {{ replace("empty", "^a", "a", "append_if_not_found: true") }}
    {{ replace("latin", "é 1", "é 2", "encoding: latin-1") }}
    {{ replace("one", "a", "b") }}
    {{ replace("binary", "a", "b") }}
    {{ replace("none", "a", "b") }}
    {{ replace("optional", "a", "b", "ignore_if_missing: true") }}

line:
  setup: |
    for name in replace delete by-content before after between swap insert-before insert-after \
        twice unmatched no-mode far hidden no-indent nothing; do
      printf 'first\n  second\nthird\nlast\n' >$name
    done
    printf 'a\r\nb\r\nc\r\n' >crlf; printf 'a\nb' >bare; printf 'a\nb' >bare-after
  sls: |
    @WORK@/replace: {file.line: [mode: replace, match: '^\s*sec', content: second=2]}
    @WORK@/no-indent: {file.line: [mode: Replace, match: sec, content: second=2, indent: false]}
    @WORK@/nothing: {file.line: [mode: replace, match: none, content: x]}
    @WORK@/delete: {file.line: [mode: delete, match: ^th]}
    @WORK@/by-content: {file.line: [mode: delete, content: third]}
    @WORK@/before: {file.line: [mode: ensure, content: new, before: ^first]}
    @WORK@/after: {file.line: [mode: ensure, content: new, after: last]}
    @WORK@/between: {file.line: [mode: ensure, content: new, after: third, before: last]}
    @WORK@/swap: {file.line: [mode: ensure, content: new, after: first, before: third]}
    @WORK@/insert-before: {file.line: [mode: insert, content: new, before: third]}
    @WORK@/insert-after: {file.line: [mode: insert, content: new, after: first]}
    @WORK@/hidden: {file.line: [mode: delete, match: last, show_changes: false]}
    @WORK@/crlf: {file.line: [mode: ensure, content: new, after: b]}
    @WORK@/bare: {file.line: [mode: replace, match: b, content: bb]}
    @WORK@/bare-after: {file.line: [mode: ensure, content: new, after: b]}
    @WORK@/twice: {file.line: [mode: ensure, content: new, after: st]}
    @WORK@/unmatched: {file.line: [mode: ensure, content: new, after: none]}
    @WORK@/far: {file.line: [mode: ensure, content: new, after: first, before: last]}
    @WORK@/no-mode: {file.line: [content: new]}
    @WORK@/none: {file.line: [mode: delete, content: new]}

line-first-run:
  calls: [state.apply main]
  setup: for name in start end indented both; do printf 'first\n  second\nthird\n' >$name; done
  sls: |
    @WORK@/start: {file.line: [mode: insert, content: new, location: start]}
    @WORK@/end: {file.line: [mode: insert, content: new, location: end]}
    @WORK@/indented: {file.line: [mode: ensure, content: new, after: second]}
    @WORK@/both: {file.line: [mode: insert, content: new, after: first, before: third]}
    @WORK@/made: {file.line: [mode: insert, content: new, location: start, create: true, file_mode: 600]}

blockreplace:
  files: {states/block.j2: "port {{ port }}\n", states/plain: "plain\n"}
  setup: |
    for name in text ended empty always never source hidden collected; do
      printf 'top\n# BEGIN: keep out\nold\n  # END of it\nbottom\n' >$name
    done
    for name in append prepend before after unmarked defaults; do printf 'a\nb\nc' >$name; done
    printf '# BEGIN\nold\n' >open; printf 'a\r\n# BEGIN\r\n# END\r\n' >crlf
  sls: |
    {% macro block(name, more) -%}
    @WORK@/{{ name }}: {file.blockreplace: [marker_start: '# BEGIN', marker_end: '# END', {{ more }}]}
    {%- endmacro %}
    {{ block("text", 'content: "x\\ny"') }}
    {{ block("ended", 'content: "x\\n", backup: false') }}
    {{ block("empty", 'backup: .old') }}
    {{ block("always", 'content: "x\\n", append_newline: true') }}
    {{ block("never", 'content: x, append_newline: false') }}
    {{ block("source", 'sources: [salt://block.j2, salt://plain], context: {port: 1}') }}
    {{ block("hidden", 'content: x, show_changes: false') }}
    {{ block("crlf", 'content: "x\\ny"') }}
    {{ block("append", 'content: x, append_if_not_found: true') }}
    {{ block("prepend", 'content: x, prepend_if_not_found: true') }}
    {{ block("before", 'content: x, insert_before_match: ^b') }}
    {{ block("after", 'content: x, insert_after_match: ^b') }}
    {{ block("unmarked", 'content: x') }}
    {{ block("open", 'content: x') }}
    {{ block("none", 'content: x') }}
    {{ block("collected", 'content: x') }}
    more:
      file.accumulated:
        - filename: @WORK@/collected
        - text: [p, q]
        - require_in: [file: @WORK@/collected]
    @WORK@/defaults: {file.blockreplace: [content: x, append_if_not_found: true]}

append-and-prepend:
  files: {states/more.j2: "port {{ port }}\n"}
  setup: |
    for name in text list spaces strict source hidden before before-source; do
      printf 'alpha  beta\ngamma' >$name
    done
  sls: |
    @WORK@/text: {file.append: [text: "one\ntwo $x (y)\n"]}
    @WORK@/list: {file.append: [text: [gamma, gam, 7, "it's \"so\""]]}
    @WORK@/spaces: {file.append: [text: "  alpha beta"]}
    @WORK@/strict: {file.append: [text: [alpha beta, gam], ignore_whitespace: false]}
    @WORK@/source: {file.append: [source: salt://more.j2, defaults: {port: 1}, context: {port: 2}]}
    @WORK@/hidden: {file.append: [text: x, show_changes: false]}
    @WORK@/new: {file.append: [text: x]}
    @WORK@/a/b: {file.append: [text: x, makedirs: true]}
    @WORK@/no/parent: {file.append: [text: x]}
    @WORK@/before: {file.prepend: [text: [one, gamma, "two\nthree"]]}
    @WORK@/before-source: {file.prepend: [sources: [salt://more.j2], context: {port: 2}]}
    @WORK@/c/d: {file.prepend: [text: x, makedirs: true]}

prepend-a-header:
  files: {work/a: "body\n# head\n"}
  sls: |
    @WORK@/a: {file.prepend: [text: ['# head', '# more'], header: true]}

comment-and-uncomment:
  setup: |
    for name in comment char done none optional uncomment spaced plain absent; do
      printf 'bind 1\nbind 2\n#port 1\n# user x\nother\n' >$name
    done
  sls: |
    @WORK@/comment: {file.comment: [regex: ^bind \d$]}
    @WORK@/char: {file.comment: [regex: other, char: ;, backup: false]}
    @WORK@/done: {file.comment: [regex: ^port]}
    @WORK@/none: {file.comment: [regex: ^none]}
    @WORK@/optional: {file.comment: [regex: ^none, ignore_missing: true]}
    @WORK@/uncomment: {file.uncomment: [regex: ^port]}
    @WORK@/spaced: {file.uncomment: [regex: user x$, backup: .old]}
    @WORK@/plain: {file.uncomment: [regex: other]}
    @WORK@/absent: {file.uncomment: [regex: none]}
    @WORK@/no-file: {file.comment: [regex: x]}

keyvalue:
  setup: |
    for name in one all typed append prepend uncomment case prune hidden unmatched; do
      printf 'a=1\n# b=2\nC=Yes\na=3\n' >$name
    done
    printf 'Port 22\n' >spaced
  sls: |
    @WORK@/one: {file.keyvalue: [key: a, value: x]}
    @WORK@/all: {file.keyvalue: [key: a, value: x, count: -1]}
    @WORK@/typed: {file.keyvalue: [key_values: {a: 5, C: true}]}
    @WORK@/append: {file.keyvalue: [key_values: {x: p, z: q}, append_if_not_found: true]}
    @WORK@/prepend: {file.keyvalue: [key_values: {x: p, z: q}, prepend_if_not_found: true]}
    @WORK@/uncomment: {file.keyvalue: [key: b, value: '2', uncomment: '# ']}
    @WORK@/case: {file.keyvalue: [key: c, value: 'yes', key_ignore_case: true, value_ignore_case: true]}
    @WORK@/prune: {file.keyvalue: [key: C, value: x, prune: true]}
    @WORK@/hidden: {file.keyvalue: [key: C, value: x, show_changes: false]}
    @WORK@/unmatched: {file.keyvalue: [key: z, value: x]}
    @WORK@/spaced: {file.keyvalue: [key: Port, value: '2', separator: ' ']}
    @WORK@/made: {file.keyvalue: [key: a, value: x, create_if_missing: true]}
    @WORK@/none: {file.keyvalue: [key: a, value: x]}
    @WORK@/optional: {file.keyvalue: [key: a, value: x, ignore_if_missing: true]}

patch:
  ignore: [stdout]
  files:
    states/one.patch: "--- a\n+++ b\n@@ -1,2 +1,2 @@\n keep\n-old\n+{{ word }}\n"
    states/tree.patch: |
      --- a/sub/x
      +++ b/sub/x
      @@ -1 +1 @@
      -old
      +new
      --- a/y
      +++ b/y
      @@ -1 +1 @@
      -old
      +newer
    work/file: "keep\nold\n"
    work/other: "something\nelse\n"
    work/tree/sub/x: "old\n"
    work/tree/y: "old\n"
  setup: chmod 755 file
  sls: |
    @WORK@/file: {file.patch: [source: salt://one.patch, template: jinja, context: {word: new}]}
    @WORK@/other: {file.patch: [source: salt://one.patch]}
    @WORK@/tree: {file.patch: [source: salt://tree.patch, options: -p1]}
    @WORK@/none: {file.patch: [source: salt://one.patch]}
    refused: {file.patch: [name: @WORK@/file, source: salt://one.patch, options: -o x]}

decode:
  pillar: "blob: aGVsbG8="
  files: {work/old: "old\n"}
  sls: |
    @WORK@/new: {file.decode: [encoded_data: "aGVs\nbG8K"]}
    @WORK@/old: {file.decode: [contents_pillar: blob]}
    @WORK@/none: file.decode
