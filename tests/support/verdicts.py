"""What a ledger says of a commit, as conditions for `Machine.wait_until`."""


def commit_of(revision):
    return revision[0][2] if revision else None


def quarantine_of(ledger, commit):
    return [it["reason"] for it in ledger["quarantine"] if commit_of(it["revision"]) == commit]


def is_judged(ledger, commit):
    return bool(ledger) and commit_of(ledger["wanted"]) == commit and not ledger["attempt"]


def is_healthy(commit):
    """It fails as soon as the commit is judged in any other way."""

    def holds(ledger):
        if not is_judged(ledger, commit):
            return False
        assert not quarantine_of(ledger, commit) and not ledger["failing_states"], ledger
        assert commit_of(ledger["applied"]) == commit_of(ledger["healthy"][0]) == commit, ledger
        return True

    return holds


def is_rolled_back(commit, to):
    def holds(ledger):
        if not is_judged(ledger, commit):
            return False
        assert quarantine_of(ledger, commit) and not ledger["failing_states"], ledger
        assert commit_of(ledger["applied"]) == commit_of(ledger["healthy"][0]) == to, ledger
        return True

    return holds
