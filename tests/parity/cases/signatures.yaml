a-source-is-taken-only-with-a-good-signature:
  setup: |
    export GNUPGHOME=@SITE@/keys
    mkdir -m 700 $GNUPGHOME @SITE@/sent
    gpg -q --batch --passphrase '' --quick-gen-key vendor@example.test ed25519 sign never
    cd @SITE@/sent
    echo genuine >good
    echo forged >bad
    tar -cf good.tar good
    tar -cf bad.tar bad
    sha256sum good good.tar >sums
    sha256sum bad bad.tar >forged-sums
    for file in good good.tar sums; do gpg -q --detach-sign $file; done
    gpgconf --kill all
  sls: |
    {% for name, sums in [('good', 'sums'), ('bad', 'forged-sums')] %}
    {% for state, suffix in [('file.managed', ''), ('archive.extracted', '.tar')] %}
    @WORK@/signed-{{ name }}{{ suffix }}:
      {{ state }}:
        - source: @SITE@/sent/{{ name }}{{ suffix }}
        - signature: @SITE@/sent/good{{ suffix }}.sig
        - gnupghome: @SITE@/keys
        {% if suffix %}- enforce_toplevel: false{% endif %}
    @WORK@/listed-{{ name }}{{ suffix }}:
      {{ state }}:
        - source: @SITE@/sent/{{ name }}{{ suffix }}
        - source_hash: @SITE@/sent/{{ sums }}
        - source_hash_sig: @SITE@/sent/sums.sig
        - gnupghome: @SITE@/keys
        {% if suffix %}- enforce_toplevel: false{% endif %}
    {% endfor %}
    {% endfor %}
  calls:
    - state.apply main
