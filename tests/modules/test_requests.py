"""`state.request` and its kin, beyond what the parity cases compare."""

import shutil

import pytest

from tests.support.keys import block
from tests.support.target import REPO

SAMPLE = REPO / "tests/gitops/stored/requests-1/requests.json"


@pytest.fixture
def record(site):
    site.write("states/main.sls", 'note: {test.succeed_with_changes: [name: "{{ pillar.word }}"]}')
    path = site.top / site.context().config.state_dir / "requests.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def test_a_stored_request_runs_and_others_stay(site, record):
    shutil.copy(SAMPLE, record)
    site.function("state.request", "main", pillar={"word": "other"})
    note = site.call("state.run_request", "friday").states["note"]
    assert (note["name"], note["result"]) == ("asked", True)
    assert list(site.function("state.check_request")) == ["default"]


def test_a_request_outlasts_a_dry_run_and_a_run_that_cannot_start(site, record):
    shutil.copy(SAMPLE, record)
    assert site.call("state.run_request", "friday", "test=True").states["note"]["result"] is None
    site.write("states/main.sls", "{% broken")
    assert site.call("state.run_request", "friday").status == 1
    assert list(site.function("state.check_request")) == ["friday"]


def test_a_damaged_record_is_named_and_can_be_cleared(site, record):
    record.write_text("{")
    assert "requests.json" in site.call("state.check_request").stderr
    assert site.function("state.clear_request") is True
    assert site.function("state.check_request") == {}


def test_no_secret_is_stored(site, record, keyring):
    site.configure(gpg_keydir=str(keyring.folder))
    site.set_pillar(block("word", keyring.encrypt("very-secret")))
    site.function("state.request", "main")
    passing_on = "{{ salt['state.request']('main', pillar={'word': pillar.word}) | length }}"
    refused = site.call("slsutil.renderer", f"string={passing_on}", "--no-parse=string")
    assert "cannot hold a decrypted secret" in refused.stderr
    assert "very-secret" not in record.read_text()
