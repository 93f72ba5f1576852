"""The commands in the manual's sentences with which an operator steers a host.

The test host is the till shop17, its Git server and the operator's laptop.
"""

import json
import re

import pytest

from tests.manual.sentence import Reader, command_line
from tests.support.host import wait_for

pytestmark = pytest.mark.release
URL = "/srv/infra.git"
LAPTOP = f"""
    for name in infra fleet; do git init -q --bare -b main /srv/$name.git; done
    ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
    echo "ann@example.org $(cat ~/.ssh/id_ed25519.pub)" >~/signers
    localsalt init infra
    cd infra
    git remote add origin {URL}
    git config gpg.format ssh
    git config user.signingKey ~/.ssh/id_ed25519
    git config commit.gpgsign true
    git config localsalt.statusRepo /srv/fleet.git
    localsalt secret set pillar/secrets.sls hello_secret swordfish
    echo '    - till' >>states/top.sls
    echo '/etc/till.conf: {{file.managed: [contents: lp0]}}' >states/till.sls
"""
RULES = """\
    health: [{cmd: test ! -e /srv/jammed -o ! -e /etc/new-driver, within: 1s}]
    rollout: [{match: 'G@roles:canary'}, {percent: 100}]
    prune: [files]
"""
NEW_DRIVER = "echo '/etc/new-driver: {file.managed: [contents: x]}' >>states/till.sls"
OPERATORS = "localsalt: {poll: 1, operators: [{signers: /root/signers, allow: ['*']}]}"


@pytest.fixture
def ann(host):
    """A terminal in the operator's clone."""
    host.install("--no-install-recommends", "openssh-client")
    ann = Reader(host)
    ann.sh(LAPTOP)
    host.write("/root/infra/localsalt.yaml", RULES)
    push(ann)
    return ann


def push(ann, change=":"):
    """Commit a change and push it. Returns the commit's id."""
    ann.sh(f"{change}; git add -A; git commit -q --allow-empty -m Change; git push -qu origin main")
    return ann.sh("git rev-parse HEAD").strip()


def rewrite(ann):
    """Replace the newest commit with a forced push. Returns the new one's id."""
    amend = '`git commit --amend` `--allow-empty` -m "Instead of $(git rev-parse HEAD)"'
    ann.follow("reference/landing", f"{amend}; git push -f")
    return ann.sh("git rev-parse HEAD").strip()


def status(ann):
    return json.loads(ann.run(command_line("reference/status", "localsalt `status --json`"))[1])


def runs(ann, commit):
    return commit in json.dumps(status(ann)["applied"])


def test_a_host_is_steered_by_hand(ann):
    ann.sh("cp ~/.config/sops/age/keys.txt ~/group.key")
    enroll = f"localsalt enroll {URL} `--id` shop17 `--identity FILE` --allowed-signers ~/signers"
    ann.follow("getting-started", f"{enroll} --no-start", FILE="~/group.key")
    grains = "`region=north` --grain `shop:number=17` --grain `'roles=[pos, canary]'`"
    ann.follow("reference/repository", f"localsalt enroll {URL} --no-start `--grain` {grains}")
    look_at_the_host(ann)
    see_a_secret(ann)
    stop_all_runs(ann)
    retry_and_roll_back(ann)
    prune_by_a_revert(ann)
    run_once_while_held_to_dry_runs(ann)
    carry_a_bundle(ann)
    apply_a_folder_with_no_top_file(ann)


def test_lost_keys_are_replaced_without_a_status_repository(ann):
    def key_in(printed):
        return re.search(r"age1\w+", printed)[0]

    def enroll():
        command = "`localsalt enroll URL` --id shop17 --no-start"
        return key_in(ann.follow("troubleshooting", command, URL=URL))

    ann.sh("git config --unset localsalt.statusRepo")
    lost = enroll()
    push(ann, f"localsalt secret rekey --add shop17={lost}")
    assert "cannot read the age identity" in ann.run("rm /etc/salt/age.key; localsalt apply")[1]
    replace = "`localsalt secret rekey --add ID=KEY --replace`"
    ann.follow("troubleshooting", replace, ID="shop17", KEY=enroll())
    push(ann)
    assert "2 changed" in ann.sh("localsalt apply") and lost not in ann.sh("localsalt secret who")

    change = "localsalt secret set pillar/secrets.sls hello_secret herring"
    ann.sh("rm -r ~/.ssh ~/.config/sops; git config commit.gpgsign false")
    assert "you need a private key" in ann.run(change)[1]
    own = key_in(ann.follow("troubleshooting", "`localsalt secret keygen`"))
    assert "is not a recipient" in ann.run(change)[1]
    add = "`localsalt secret rekey --add NAME=KEY --identity /etc/salt/age.key`"
    ann.follow("troubleshooting", add, NAME="ann2", KEY=own)
    push(ann, change)
    assert "herring" in ann.sh("localsalt apply >/dev/null; cat /run/localsalt-hello")

    push(ann, "sed -i s/contents/contnets/ states/till.sls")
    assert "has no argument" in ann.follow("troubleshooting", "`localsalt check`", status=1)


def look_at_the_host(ann):
    assert "/etc/till.conf" in ann.follow("review", "`localsalt apply --test`")
    assert ann.where.read("/etc/till.conf") is None
    assert "2 changed" in ann.follow("commands", "`localsalt apply` `--queue`")
    assert "0 changed" in ann.follow("templates", "`localsalt apply` `--no-reuse`")
    assert ann.follow("status", "`localsalt status`").startswith("OK: shop17")
    assert "new revision" in ann.follow("status", "`localsalt history`")
    assert "/etc/till.conf" in ann.follow("troubleshooting", "`localsalt history` 1")
    said = ann.follow("reference/templates", "`salt-call grains.items` --out=json")
    grains = json.loads(said)["local"]
    assert (grains["region"], grains["shop"]) == ("north", {"number": 17})
    assert grains["roles"] == ["pos", "canary"]
    assert "- canary" in ann.follow("troubleshooting", "salt-call `grains.items`")
    assert "contents_pillar" in ann.follow(
        "reference/states", "`salt-call sys.state_doc file.managed`"
    )
    assert "True" in ann.follow("reference/templates", "`salt-call test.ping`")
    assert "Succeeded: 3" in ann.follow("commands", "`salt-call state.apply` `queue=True`")
    ann.sh("ip link add eth0 type veth; ip address add 192.0.2.1/24 dev eth0; ip link set eth0 up")
    assert ann.follow("tutorial", "`hostname -I`").split() == ["192.0.2.1"]
    assert "--queue" in ann.follow("commands", "localsalt apply `--help`")


def see_a_secret(ann):
    items = ann.follow("troubleshooting", "`salt-call pillar.items`")
    assert "hello_secret" in items and "swordfish" not in items
    assert "swordfish" in ann.follow("secrets", "salt-call `--show-secrets` pillar.items")
    assert "swordfish" in ann.follow("secrets", "salt-call pillar.items `unmask=True`")
    assert "swordfish" in ann.follow("secrets", "`salt-call cmd.run` 'cat /run/localsalt-hello'")
    push(ann, """echo 'echo {{ pillar.hello_secret }}: cmd.run' >>states/till.sls""")
    assert "swordfish" not in ann.sh("localsalt apply")
    assert "swordfish" in ann.follow("secrets", "`localsalt apply` `--show-secrets`")
    push(ann, "sed -i /echo/d states/till.sls")


def stop_all_runs(ann):
    ann.follow("reference/landing", "`salt-call state.disable highstate`")
    assert "highstate is disabled" in ann.run("echo lp9 >/etc/till.conf; localsalt apply")[1]
    assert ann.where.read("/etc/till.conf") == "lp9\n"
    ann.follow("reference/landing", "`salt-call state.enable highstate`")
    ann.sh("localsalt apply")
    assert ann.where.read("/etc/till.conf") == "lp0\n"


def retry_and_roll_back(ann):
    earlier = ann.sh("git rev-parse HEAD").strip()
    new = push(ann, f"touch /srv/jammed; {NEW_DRIVER}")
    said = ann.follow("reference/status", "localsalt `apply --json`", status=3)
    assert '"code": "' in said
    assert "is quarantined until" in ann.run("rm /srv/jammed; localsalt apply; localsalt status")[1]
    ann.follow("troubleshooting", "`localsalt apply --retry`")
    assert runs(ann, new)

    ann.follow("reference/landing", "`localsalt rollback COMMIT`", COMMIT=earlier[:7])
    assert runs(ann, earlier)
    ann.follow("troubleshooting", "`localsalt resume`")
    ann.follow("reference/shipping", "`localsalt pause --reason TEXT`", TEXT="downgrading")
    assert "downgrading" in ann.run("localsalt status; :")[1]
    ann.sh("localsalt resume; localsalt apply")

    rewritten = rewrite(ann)
    assert "does not descend from" in ann.run("localsalt apply")[1]
    ann.follow("troubleshooting", "`localsalt accept-rewrite`")
    ann.sh("localsalt apply")
    assert runs(ann, rewritten)


def prune_by_a_revert(ann):
    ann.follow("pruning", "`git revert` --no-edit HEAD")
    assert "/etc/new-driver" in ann.follow("pruning", "`localsalt plan` origin/main")
    assert '"fate"' in ann.follow("reference/landing", "localsalt `plan --json` origin/main")
    ann.sh("git push")
    assert "prune /etc/new-driver" in ann.follow("pruning", "`localsalt apply --test`")
    ann.sh("localsalt apply")
    assert ann.where.read("/etc/new-driver") is None

    push(ann, NEW_DRIVER)
    ann.sh("localsalt apply; echo mine >/etc/new-driver")
    ann.sh("git revert --no-edit HEAD; git push; localsalt apply")
    (orphan,) = json.loads(ann.follow("reference/landing", "`localsalt orphans --json`"))
    assert sorted(orphan) == ["kind", "name", "reason", "state", "stays"]
    assert "new-driver" not in ann.follow(
        "reference/landing", "rm /etc/new-driver; `localsalt orphans`"
    )


def run_once_while_held_to_dry_runs(ann):
    push(ann, "echo 'test: true' >>pillar/common.sls; echo lp9 >/etc/till.conf")
    ann.run("localsalt apply")
    assert ann.where.read("/etc/till.conf") == "lp9\n"
    ann.follow("hosts", "`salt-call state.apply test=False`")
    assert ann.where.read("/etc/till.conf") == "lp0\n"
    push(ann, "sed -i /^test:/d pillar/common.sls")
    ann.sh("localsalt apply")


def carry_a_bundle(ann):
    ann.sh("sed -i s/lp0/lp1/ states/till.sls; git commit -am Carry; git switch -c elsewhere")
    ann.sh(f"mv {URL} /srv/out-of-reach")
    ann.follow("bundles", "localsalt bundle -o ~/infra.bundle `--ref` main")
    ann.follow("reference/sources", "`git bundle` create ~/git.bundle main")
    assert ann.run("localsalt apply ~/git.bundle")[0] == 1
    assert "1 would change" in ann.follow(
        "reference/sources", "localsalt `apply --test` ~/infra.bundle"
    )
    ann.run("localsalt apply")
    assert ann.where.read("/etc/till.conf") == "lp0\n"
    ann.sh("localsalt apply ~/infra.bundle")
    assert ann.where.read("/etc/till.conf") == "lp1\n"


def apply_a_folder_with_no_top_file(ann):
    for name in ("web", "db"):
        ann.where.write(f"/srv/loose/{name}.sls", f"/srv/{name}: file.directory")
    ann.follow("reference/review", "localsalt check /srv/loose `--sls A,B`", A="web", B="db")
    apply = "`localsalt apply DIR web db`"
    assert "no signature" in ann.follow("reference/repository", apply, DIR="/srv/loose", status=1)
    ann.sh("sed -i /allowed_signers/d /etc/salt/minion.d/localsalt.conf")
    ann.follow("reference/repository", apply, DIR="/srv/loose")
    ann.sh("test -d /srv/web -a -d /srv/db")


def test_a_host_is_steered_from_a_clone(ann):
    ann.where.write("/etc/salt/minion.d/orders.conf", OPERATORS)
    enroll = "`localsalt enroll URL --allowed-signers FILE` --id shop17 --grain 'roles=[canary]'"
    ann.follow("security", f"{enroll} --status-repo /srv/fleet.git", URL=URL, FILE="~/signers")
    assert "active (running)" in ann.follow("troubleshooting", "`systemctl status localsalt`")
    accept(ann, "hosts", "localsalt host accept `'shop*'`")
    read_the_reports(ann)
    follow_the_bus(ann)
    # A host refuses the orders that were sent before its first look.
    wait_for(lambda: ann.where.read("/var/lib/localsalt/orders.json"))
    send_orders(ann)
    read_the_orders(ann)
    bring_back_a_retired_host(ann)
    remove_the_host(ann)


def accept(ann, page, command):
    """Wait until the host has reported its key, accept that key, and see the host converge."""
    key = ann.sh("grep -o 'age1.*' /etc/salt/age.key").strip()
    wait_for(lambda: key in ann.run("localsalt host show shop17")[1])
    ann.follow(page, command, typed="y\n", ID="shop17")
    push(ann)
    waiting = "localsalt fleet `--wait` HEAD --timeout 2m `--wave 1` `--branch` main"
    assert "has succeeded" in ann.follow("monitoring", waiting)


def read_the_reports(ann):
    def is_listed(option, **placeholders):
        said = ann.follow("reference/fleet", f"localsalt fleet --json {option}", **placeholders)
        return bool(json.loads(said)["hosts"])

    assert is_listed("`--commit b6589fc`", b6589fc="HEAD") and is_listed("`--status` ok")
    for option in ("--stage silent", "--health critical", "--wave 2"):
        assert not is_listed(f"`{option}`")
    assert not is_listed("`--branch 'release/*'`") and not is_listed("`--version '0.1.*'`")
    once = "localsalt `fleet --wait` HEAD `--timeout 0`"
    assert "has succeeded" in ann.follow("reference/fleet", once)
    assert ann.follow("monitoring", "`localsalt fleet --check`").startswith("OK")
    report = json.loads(ann.follow("reference/fleet", "localsalt `host show --json` shop17"))
    assert (report["stage"], report["silent"]) == ("healthy", False)
    assert report["fingerprint"] in ann.follow("hosts", "`localsalt status`")
    outside = "(cd /; `localsalt -c /etc/salt host show ID`)"
    assert ann.follow("reference/fleet", outside, ID="shop17").startswith("OK: shop17")


def follow_the_bus(ann):
    listen = "timeout 120 `salt-call state.event` 'tagmatch=till/*' count=1 >~/heard 2>&1 &"
    ann.follow("reference/agent", listen)
    wait_for(
        lambda: "till/opened" in ann.sh("salt-call event.send till/opened >/dev/null; cat ~/heard")
    )


def send_orders(ann):
    def order(page, command, **placeholders):
        names = {"ID": "shop17", "TARGET": "shop17", **placeholders}
        assert "1 succeeded" in ann.follow(page, f"{command} --wait 2m", **names)

    order("orders", "localsalt host `pause TARGET` `--expires 7d`")
    assert "paused by ann@example.org" in ann.run("localsalt status")[1]
    order("troubleshooting", "`localsalt host resume ID`")
    said = ann.follow("reference/fleet", "localsalt host answers `--json` 2>/dev/null")
    assert sorted(json.loads(said)) == ["all_hosts_known", "answers", "missing", "order"]
    assert "ann@example.org" in ann.follow("orders", "`localsalt history`")
    dashed = "localsalt `host run` shop17 --wait 2m `--` test.echo -dashed"
    assert "\n    -dashed\n" in ann.follow("orders", dashed)

    earlier = ann.sh("git rev-parse HEAD").strip()
    new = push(ann, f"touch /srv/jammed; {NEW_DRIVER}")
    wait_for(lambda: "is quarantined until" in ann.run("localsalt status")[1])
    ann.sh("rm /srv/jammed")
    order("troubleshooting", "`localsalt host retry ID`")
    assert runs(ann, new)
    order("orders", "localsalt host `rollback TARGET [COMMIT]`", COMMIT=earlier)
    assert runs(ann, earlier)
    order("orders", "localsalt host `resume TARGET`")
    wait_for(lambda: runs(ann, new))

    rewritten = rewrite(ann)
    wait_for(lambda: "does not descend from" in ann.run("localsalt status")[1])
    order("troubleshooting", "`localsalt host accept-rewrite ID`")
    wait_for(lambda: runs(ann, rewritten))


def read_the_orders(ann):
    ann.sh("git config gpg.ssh.allowedSignersFile ~/signers")
    ann.follow("reference/fleet", "`git fetch origin refs/localsalt/orders`")
    log = ann.follow("reference/fleet", "`git log --show-signature FETCH_HEAD`")
    assert 'Good "git" signature for ann@example.org' in log and '"function":"retry"' in log


def bring_back_a_retired_host(ann):
    ann.follow("fleet", "`localsalt host retire` shop17")
    push(ann)
    wait_for(lambda: "this key is revoked" in ann.run("localsalt status")[1])
    again = "rm `/etc/salt/age.key`; `localsalt enroll URL`"
    assert "Made the key" in ann.follow("troubleshooting", again, URL=URL)
    accept(ann, "troubleshooting", "`localsalt host accept ID --replace`")


def remove_the_host(ann):
    ann.follow("moving-from-salt", "`systemctl disable --now localsalt`")
    ann.follow("troubleshooting", "`localsalt fleet --forget ID`", ID="shop17")
    assert (
        ann.sh("git -C /srv/fleet.git branch --format='%(refname:short)'") == "forgotten/shop17\n"
    )
    ann.sh("cd /srv/fleet.git; find objects -type f -exec touch -d '2 hours ago' {} +")
    assert "unreachable" in ann.sh("git fsck --unreachable")
    ann.follow("fleet", "git config `gc.pruneExpire` `1.hour.ago`; `git gc`")
    assert "unreachable" not in ann.sh("git fsck --unreachable")
