"""The pages on sources, secrets, security and review, run by Ann and by root on one host."""

import pytest

from tests.manual.page import Page, Shell
from tests.support.host import wait_for

pytestmark = pytest.mark.release

SERVER = "git://127.0.0.1"
SWAP = {"https://git.example.org": SERVER}
SETTINGS = "/etc/salt/minion.d/localsalt.conf"


@pytest.fixture(scope="module")
def office(shared_host):
    """A host with the user ann, and a Git server that she can push to."""
    shared_host.install("openssh-client")
    shared_host.sh("""
        useradd --create-home ann
        chmod o+x /root  # the checkout's Python may be mounted below it
        install -d -o ann /srv/git /srv/www /media/usb
        systemd-run --uid=ann git daemon --listen=127.0.0.1 --export-all \
            --enable=receive-pack --base-path=/srv/git
        systemd-run python3 -m http.server --bind 127.0.0.1 --directory /srv/www 80
    """)
    wait_for(lambda: all(f":{port} " in shared_host.sh("ss -ltn") for port in (80, 9418)))
    return shared_host


@pytest.fixture
def root(office):
    """Root's terminal, on a host that has a key and a config but has applied nothing."""
    office.sh("""
        rm -rf /etc/salt /var/lib/localsalt /var/cache/localsalt /run/localsalt
        localsalt secret keygen /etc/salt/age.key >/srv/host.pub
    """)
    office.write(
        SETTINGS, f"localsalt: {{repo: '{SERVER}/infra.git', age_identity: /etc/salt/age.key}}"
    )
    return Shell(office)


@pytest.fixture
def ann(office):
    """Ann's terminal, in a repository that she has just made and pushed."""
    shell = Shell(office, user="ann", env={"EDITOR": "sed -i $aedited:\\ true"})
    shell.sh(f"""
        rm -rf infra /srv/git/*
        git init --bare --initial-branch=main /srv/git/infra.git
        localsalt init infra
        cd infra
        git remote add origin {SERVER}/infra.git
        git push -u origin main
    """)
    return shell


def push(ann):
    ann.sh("git add -A; git commit -m Change; git push")


def test_secrets(ann, root):
    with Page("docs/secrets.md", ann) as page:
        page.run_through("secret edit")
        assert "edited" in ann.sh("localsalt secret get pillar/secrets.sls")
        ann.sh("EDITOR='sed -i /^edited/d' localsalt secret edit pillar/secrets.sls")
        page.run_through("setup-git")

        page.write("states/db.sls")
        ann.sh("""
            echo '    - db' >>states/top.sls
            localsalt secret rekey --add "web1=$(cat /srv/host.pub)"
        """)
        push(ann)
        root.sh("localsalt apply")
        assert root.sh("cat /etc/db-password") == "correct-horse\n"
        page.run_rest(on=root)

    # The page warns of this: the call never reads the pillar.
    assert "correct-horse" in root.sh("salt-call cmd.run 'cat /etc/db-password'")


def test_pillar(ann, root):
    with Page("docs/pillar.md", root) as page:
        page.write("pillar/top.sls", on=ann)
        page.write("pillar/common.sls", on=ann)
        push(ann)
        page.run_through("pillar=")

        ann.sh("gpg --batch --passphrase '' --quick-gen-key pillar@example.org future-default")
        armour = page.run("gpg --armor", on=ann)

    key = ann.sh("gpg --armor --export-secret-keys pillar@example.org")
    root.sh("install -d -m 700 /etc/salt/gpgkeys; gpg --homedir /etc/salt/gpgkeys --import", key)
    message = armour[armour.index("-----BEGIN") :]
    ann.sh("{ echo '  password: |'; sed 's/^/    /'; } >>pillar/common.sls", message)
    push(ann)
    assert "correct-horse" in root.sh("salt-call pillar.get db:password unmask=True")


def test_git(ann, root):
    ann.sh("""
        git init --initial-branch=main ~/nginx-formula
        cd ~/nginx-formula
        echo 'from a submodule: test.nop' >nginx.sls
        git add -A; git commit -m Start
        git clone --bare . /srv/git/nginx-formula.git
        cd ~/infra
    """)
    with Page("docs/git.md", root, SWAP) as page:
        page.write(SETTINGS)
        page.run("git submodule add", on=ann)
        push(ann)
        root.sh("localsalt apply")
        assert "from a submodule" in root.sh("salt-call state.show_sls nginx")

        ann.sh("rm -rf /srv/git/infra.git")
        page.run("localsalt apply", status=3)


@pytest.mark.usefixtures("ann")
def test_links(root):
    with Page("docs/links.md", root, SWAP) as page:
        page.write(SETTINGS)
        root.sh("localsalt apply")
        page.run("localsalt status")


def test_bundles(ann, root):
    with Page("docs/bundles.md", root) as page:
        page.write(SETTINGS)
        page.run("localsalt bundle", on=ann)
        page.run("localsalt apply")


def test_downloads(ann, root):
    ann.sh("""
        gpg --batch --passphrase '' --quick-gen-key vendor@example.org ed25519
        mkdir states/pos
        gpg --armor --export vendor@example.org >states/pos/vendor.asc
        tar -cf /srv/www/app-4.2.tar states/pos
        (cd /srv/www; sha256sum app-4.2.tar >SHA256SUMS)
        gpg --armor --local-user vendor@example.org --detach-sign /srv/www/SHA256SUMS
    """)
    listed = ann.sh("gpg --list-keys --with-colons vendor@example.org | grep ^fpr:")
    swap = {
        "https://downloads.example.org": "http://127.0.0.1",
        "FINGERPRINT": listed.split(":")[-2],
    }
    with Page("docs/downloads.md", ann, swap) as page:
        page.write("states/plain.sls", "file.managed")
        page.write("states/signed.sls", "source_hash_sig")
    push(ann)
    root.sh("""
        salt-call state.apply plain
        cmp /opt/pos/app.tar /srv/www/app-4.2.tar
        salt-call state.apply signed
        test -f /opt/pos/states/pos/vendor.asc
    """)


def test_security(ann, root):
    ann.sh("ssh-keygen -t ed25519 -N '' -f ~/.ssh/id_ed25519")
    with Page("docs/security.md", root) as page:
        page.run_through("allowed_signers", on=ann)
        root.sh("cp ~ann/allowed_signers /etc/salt")
        page.write("/etc/salt/minion.d/signers.conf")
        root.sh("localsalt apply")

        ann.sh("git commit --allow-empty --no-gpg-sign -m Unsigned; git push")
        page.run("localsalt apply", status=3)

        ann.sh("git reset --hard HEAD~2; git commit --allow-empty -m Rewritten; git push --force")
        assert "does not descend" in root.run("localsalt apply")[1]
        page.run("accept-rewrite")
        root.sh("localsalt apply")


def test_review(ann, root):
    with Page("docs/review.md", ann) as page:
        page.write("states/app.sls")
        page.write("hosts/web1.yaml")
        ann.sh("""
            git rm hosts/example.yaml states/hello.sls
            cp hosts/web1.yaml hosts/web2.yaml
            echo "base: {'*': [app]}" >states/top.sls
            echo 'port {{ pillar.db.port }}' >states/app.conf
            echo 'password {{ pillar.db.password }}' >>states/app.conf
            echo "base: {'*': [common, web, secrets]}" >pillar/top.sls
            printf 'db:\\n  port: 5432\\n' >pillar/common.sls
            printf 'db:\\n  port: 5433\\n' >pillar/web.sls
            localsalt secret set pillar/secrets.sls db:password correct-horse
        """)
        push(ann)

        ann.sh("sed -i s/enable/enabel/ states/app.sls")
        page.run("localsalt check", status=1)
        ann.sh("git checkout states; sed -i s/5433/6432/ pillar/web.sls")
        page.run("localsalt plan main")

        ann.sh("git switch -c port; git commit -am 'Change the port'")
        assert "+port 6432" in page.run("--markdown")
        page.run_through("localsalt render")
        assert "os: Debian" in page.run("localsalt profile", on=root)

        ann.sh('git switch main; localsalt secret rekey --add "web3=$(cat /srv/host.pub)"')
        page.run("localsalt plan main")
