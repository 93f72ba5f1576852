"""The commands in the manual's sentences that an author runs in a clone, without root.

Nothing here changes the system, so each story has a scratch folder and no test host.
"""

import hashlib
import json

import pytest

from tests.manual.sentence import Reader
from tests.support.extensions import installed
from tests.support.gitrepo import GitRepo
from tests.support.needs import need_program
from tests.support.wheels import wheel

pytestmark = pytest.mark.release
SECRETS = "pillar/secrets.sls"
PIP_TOOLS = "pip-tools==7.7.0"
# A package with no wheel. It is its own build backend, so that pip need not download one.
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import shutil

def build_wheel(folder, config_settings=None, metadata_directory=None):
    shutil.copy("built.zip", folder + "/scales-1.0-py3-none-any.whl")
    return "scales-1.0-py3-none-any.whl"
"""


@pytest.fixture
def ada(tmp_path):
    """A terminal in a new repository. `salt-call -c ~/etc` reads it as a host would."""
    ada = Reader(tmp_path, env={"PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"})
    ada.follow("repository", "`localsalt init` infra; cd infra")
    config = {"repo": f"{tmp_path}/infra", "age_identity": f"{tmp_path}/.config/sops/age/keys.txt"}
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/minion").write_text(
        json.dumps({"id": "web1", "root_dir": str(tmp_path / "root"), "localsalt": config})
    )
    return ada


def pillar(ada, key):
    said = ada.sh(f"salt-call -c ~/etc --out=json pillar.get {key} unmask=True")
    return json.loads(said)["local"]


def set_and_commit(ada, value):
    ada.sh(f"localsalt secret set {SECRETS} pin {value}; git add -A; git commit -m 'Set the pin'")


def test_two_branches_change_one_secret(ada):
    set_and_commit(ada, "at-first")
    ada.sh("git switch -c other")
    set_and_commit(ada, "their-value")
    ada.sh("git switch main")
    set_and_commit(ada, "our-value")
    assert "secret changed" in ada.follow(
        "review", "localsalt `plan --identity FILE` other", FILE="~/.config/sops/age/keys.txt"
    )

    assert ada.run("mv ~/.config ~/away; git merge other")[0] == 1
    ada.sh("mv ~/away ~/.config")
    ada.follow("reference/security", "`git checkout --merge FILE`", FILE=SECRETS)
    assert pillar(ada, "pin") == "our-value"
    theirs = "`git show :3:FILE | localsalt secret get - KEY`"
    assert ada.follow("reference/security", theirs, FILE=SECRETS, KEY="pin") == "their-value\n"
    ada.follow("reference/security", f"localsalt `secret set` {SECRETS} pin their-value")
    ada.sh("git commit -am Merge")
    ada.follow("secrets", "`localsalt secret rekey`")
    assert pillar(ada, "pin") == "their-value"


def test_recipients_change(ada):
    def rekey(options, **placeholders):
        ada.follow("reference/security", f"localsalt secret rekey {options}", **placeholders)

    def opens(key, file):
        return ada.run(f"HOME=/nowhere localsalt secret get -i {key} {file} pin")[0] == 0

    def new_key(name):
        said = ada.follow("orders", f"`localsalt secret keygen` ~/{name}")
        return next(word for word in said.split() if word.startswith("age1"))

    old, new, tills = new_key("old"), new_key("new"), "pillar/tills/pin.sls"
    ada.sh(f"""
        mine=$(grep -o 'age1.*' ~/.config/sops/age/keys.txt)
        cat >.sops.yaml <<END
        creation_rules:
          - path_regex: ^pillar/tills/
            age:
              - $mine
          - path_regex: ^pillar/
            age:
              - $mine
        END
        mkdir pillar/tills
        for file in {SECRETS} {tills}; do localsalt secret set $file pin 1234-5678; done
        localsalt secret rekey --add web3={old} {SECRETS}
    """)
    assert not opens("~/old", tills)
    rekey("`--add NAME FILE`", NAME="web3", FILE=tills)
    assert opens("~/old", tills)
    rekey("`--add NAME=KEY --replace`", NAME="web3", KEY=new)
    assert opens("~/new", tills) and not opens("~/old", tills)
    rekey("`--remove NAME FILE`", NAME="web3", FILE=tills)
    assert opens("~/new", SECRETS) and not opens("~/new", tills)
    before = ada.sh(f"grep ^pin: {SECRETS}")
    rekey("`--rotate`")
    assert ada.sh(f"grep ^pin: {SECRETS}") != before and opens("~/new", SECRETS)


def test_secrets_from_sops_and_age(ada):
    need_program("sops")
    need_program("age")
    ada.follow("reference/security", f"localsalt secret `set --type` int {SECRETS} count 3")
    sops_set = f"""`sops set` `--input-type yaml --output-type yaml` {SECRETS} '["port"]' 8080"""
    ada.follow("reference/security", sops_set)
    assert (repr(pillar(ada, "count")), repr(pillar(ada, "port"))) == ("3", "8080.0")

    recipient = "-r $(grep -o 'age1.*' ~/.config/sops/age/keys.txt)"
    armoured = ada.follow("pillar", f"`age --armor` {recipient}", typed="correct-horse")
    ada.sh("{ echo 'door: |'; sed 's/^/  /'; } >>pillar/common.sls", armoured)
    assert pillar(ada, "door") == "correct-horse"


def test_a_review_on_another_ci_system(ada, tmp_path):
    formula = GitRepo(tmp_path / "nginx-formula.git")
    stable = formula.commit({"nginx/init.sls": "stable: test.nop"})
    formula.git("push", formula.url, f"{stable}:refs/heads/stable")
    newest = formula.commit({"nginx/init.sls": "newest: test.nop"})
    ada.follow("repository", f"localsalt formula add {formula.url} `--ref` stable")
    ada.sh("echo '    - nginx' >>states/top.sls; git add -A; git commit -m Pin")
    assert newest not in ada.sh("cat localsalt.yaml")
    ada.follow("reference/repository", "localsalt `formula update NAME --ref ''`", NAME="nginx")
    ada.follow("reference/repository", "`localsalt -c DIR formula` update", DIR="~/etc")
    ada.sh("git commit -am Update")
    assert "0 errors" in ada.follow("reference/repository", "`localsalt check`")
    plan = ada.follow("reference/repository", "`localsalt plan BASE HEAD`", BASE="HEAD~")
    assert "+ newest" in plan and "- stable" in plan
    assert newest[:10] in ada.follow("reference/sources", "localsalt `-c` ~/etc bundle -o ~/bundle")

    ada.sh("echo \"{{ salt['cmd.run']('echo a').split()[0] }}: test.nop\" >states/hello.sls")
    assert "unverified" in ada.sh("localsalt check")
    ada.follow("review", "localsalt check `--strict`", status=1)
    assert "unverified" not in ada.follow("review", "localsalt check `--use-this-machine`")


def test_flags_of_salt_call_that_differ_from_salts(ada):
    shown = ada.follow("reference/differences", "`salt-call -d` -c ~/etc test.ping test.echo")
    assert "test.ping" in shown and "test.echo" in shown
    for flag in ("--cachedir", "--priv"):
        call = f"salt-call -c ~/etc `{flag}` ~/x test.ping"
        assert flag in ada.follow("reference/differences", call, status=2)


def test_the_rollout_job_is_copied_from_a_new_repository(ada):
    ada.follow("monitoring", "`localsalt init DIR`; cd DIR", DIR="~/new")
    assert "rollout:" in ada.sh("cat .gitlab-ci.yml") and "rollout:" in ada.sh("cat .github/*/*")


def test_packages_from_pip_compile_and_pip_wheel(ada, tmp_path):
    wheels = tmp_path / "infra/wheels"
    wheels.mkdir()
    salt, only_for_salt = wheel("salt", requires=["zmqish"]), wheel("zmqish")
    for one in (wheel("till", requires=["salt"]), salt, only_for_salt):
        (wheels / one.file_name).write_bytes(one.content)
    tools = installed(PIP_TOOLS)
    ada.sh("""
        echo till >requirements.in
        echo 'python: requirements.txt' >localsalt.yaml
        mkdir states/_modules
        echo 'def version(name): return __import__(name).VERSION' >states/_modules/shop.py
    """)
    compile_ = "`pip-compile --generate-hashes` --no-index --find-links wheels requirements.in"
    ada.follow("reference/templates", f"PYTHONPATH={tools} {tools}/bin/{compile_}")
    assert "salt==1.0" in ada.sh("cat requirements.txt")

    source = tmp_path / "scales"
    source.mkdir()
    (source / "pyproject.toml").write_text(PYPROJECT)
    (source / "backend.py").write_text(BACKEND)
    (source / "built.zip").write_bytes(wheel("scales").content)
    ada.follow("python", "`pip wheel` -w wheels ~/scales")
    digest = hashlib.sha256(next(wheels.glob("scales-*")).read_bytes()).hexdigest()
    ada.sh(f"echo 'scales==1.0 --hash=sha256:{digest}' >>requirements.txt")

    for name in ("till", "scales"):
        assert "1.0" in ada.sh(f"salt-call -c ~/etc shop.version {name}")
    assert "No module named 'zmqish'" in ada.run("salt-call -c ~/etc shop.version zmqish")[1]
