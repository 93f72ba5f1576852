a-state-in-mako:
  pillar: "tills: [front, back]"
  files:
    states/main.sls: |
      #!mako|yaml
      % for till in pillar['tills']:
      '@WORK@/${till}':
        file.managed:
          - source: salt://note.mako
          - template: mako
          - context: {till: '${till}', place: '${sls}'}
      % endfor
    states/note.mako: |
      ## not shown
      <%def name="loud(word)">${word.upper()}</%def>\
      ${loud(till)} of ${place}, ${salt['pillar.get']('tills:0')} first

a-pillar-and-a-state-in-toml:
  pillar: |
    #!toml
    [till]
    ports = [80, 443]
    open = true
  files:
    states/main.sls: |
      #!jinja|toml
      [["@WORK@/a"."file.managed"]]
      contents = "{{ pillar.till.ports | sum }} {{ pillar.till.open }}"
  calls: [state.apply main]

a-state-sees-the-whole-run-and-the-results-so-far:
  files:
    states/_states/look.py: |
      def around(name):
          planned = [[low["__id__"], low["state"], low["fun"]] for low in __lowstate__]
          done = {tag: result["result"] for tag, result in __running__.items()}
          changes = {"planned": planned, "done": done}
          return {"name": name, "result": True, "comment": "", "changes": changes}
  sls: |
    first: test.succeed_without_changes
    second: test.fail_without_changes
    third: look.around
    last: test.nop
  config: {states_dirs: ["@SITE@/states/_states"]}
  calls: [state.apply main]

tables:
  printed: true
  config:
    grains:
      disks: [{disk_name: sda, size: 10}, {disk_name: sdb, size: 2}]
  calls: [--out=table --no-color grains.get disks, --out=table --no-color grains.item disks]
