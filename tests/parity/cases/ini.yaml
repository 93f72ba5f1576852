new-file:
  sls: |
    app:
      ini.options_present:
        - name: '@WORK@/app.ini'
        - sections:
            server: {port: 8080, debug: true, title: café, empty: '', nothing: null}
            top: level
            logging: {level: info}

existing-file:
  files:
    work/app.ini: &sample |
      # About this file
      loose=1


      [server]
      ; the port
      port=80

      #workers = 2
      ;threads = 3
      host   =   localhost
      flag
      hosts = one
          two
      [logging]
      level = warn
      file = /var/log/app = x
  sls: |
    app:
      ini.options_present:
        - name: '@WORK@/app.ini'
        - sections:
            loose: 2
            server: {port: 8080, workers: 4, threads: 5, host: localhost}
            cache: {size: 10}

strict:
  files: {work/app.ini: *sample}
  sls: |
    app:
      ini.options_present:
        - name: '@WORK@/app.ini'
        - strict: true
        - sections:
            server: {port: 80, new: 1}

separators:
  files:
    work/colon.ini: "[a]\nx: 1\ny:2\n"
    work/space.conf: "# comment\nPort 22\nBanner  some text\n"
    work/tight.ini: "[a]\nx = 1\ny = 2\n"
  sls: |
    colon: {ini.options_present: [name: '@WORK@/colon.ini', separator: ':', sections: {a: {x: 3}}]}
    space: {ini.options_present: [name: '@WORK@/space.conf', separator: ' ', sections: {Port: 2222}]}
    tight: {ini.options_present: [name: '@WORK@/tight.ini', no_spaces: true, sections: {a: {z: 3}}]}

as-people-save-them:
  setup: |
    printf '[a]\nx = 1\n\n[b]\ny = 2' >unended.ini
    printf '[a]\nname = caf\351\n' >latin.ini
    printf '[a]\n\tx = 1\n\ty = 2\n' >indented.ini
  sls: |
    unended: {ini.options_present: [name: '@WORK@/unended.ini', sections: {b: {y: 3}}]}
    latin: {ini.options_present: [name: '@WORK@/latin.ini', encoding: latin-1, sections: {a: {town: Tromsø}}]}
    indented: {ini.options_present: [name: '@WORK@/indented.ini', sections: {a: {y: 3}}]}

removals:
  files: {work/app.ini: *sample}
  sls: |
    options:
      ini.options_absent:
        - name: '@WORK@/app.ini'
        - sections: {server: [port, hosts, unknown], other: [x]}
    sections:
      ini.sections_absent:
        - name: '@WORK@/app.ini'
        - sections: [logging, other]

functions:
  files: {work/app.ini: *sample}
  calls:
    - ini.get_ini @WORK@/app.ini
    - ini.get_section @WORK@/app.ini logging
    - ini.get_option @WORK@/app.ini server port
    - ini.get_option @WORK@/app.ini server unknown
    - "ini.set_option @WORK@/app.ini '{server: {port: 81}, new: {a: b}}'"
    - ini.remove_option @WORK@/app.ini server host
    - ini.remove_section @WORK@/app.ini logging
