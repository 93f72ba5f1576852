"""Changes one input of a parity case at a time, and compares a reusing run with a fresh one."""

import random
import re

import pytest

from tests.parity import suite

SEED = 20261231
IN_EVERY_RUN = 12  # cases; the rest are for a release
CHANGES = 4  # for each case


def sls_of(case):
    """The SLS names that a case renders."""
    calls = "\n".join(case.get("calls", suite.THREE_STEPS))
    named = re.search(r"state\.(?:apply|sls|show_sls|show_low_sls) ([\w.,/-]+)(?!\S)", calls)
    return named[1] if named else None


def texts_of(case):
    texts = {("files", path): text for path, text in case.get("files", {}).items()}
    texts |= {(key, None): case[key] for key in ("sls", "pillar") if key in case}
    return {place: text for place, text in texts.items() if isinstance(text, str)}


def with_one_change(case, dice):
    """The case with another word or number in one file, or with another grain."""
    (key, path), text = dice.choice(sorted(texts_of(case).items(), key=str))
    # Mostly values, for a changed keyword only makes an error.
    words = list(re.finditer(r"""\b[0-9]+\b|(?<=: )[a-z]+\b|(?<=['"])[a-z]+(?=['"])""", text))
    if not words or dice.random() < 0.2:
        config = case.get("config", {})
        grains = config.get("grains", {}) | {"os_family": dice.choice(["RedHat", "Arch"])}
        return case | {"config": config | {"grains": grains}}
    word = dice.choice(words)
    text = text[: word.end()] + "1" + text[word.end() :]
    return case | {key: text if path is None else case["files"] | {path: text}}


CASES = {
    f"{area}/{name}": case
    for area in suite.areas()
    for name, case in suite.cases_of(area).items()
    if sls_of(case) and not case.get("root")
    if any(re.search(r"\{[{%]", text) for text in texts_of(case).values())
}
USUAL = random.Random(SEED).sample(sorted(CASES), IN_EVERY_RUN)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in USUAL else pytest.mark.release) for name in CASES],
)
def test_reused_is_as_fresh(name, site):
    case, dice = CASES[name], random.Random(f"{SEED} {name}")
    sls = sls_of(case)
    # The dry run comes first, since only a run of states leaves its renderings behind.
    looks = [f"state.apply {sls} test=True", f"state.show_sls {sls} test=True"]

    def seen(case, flag=""):
        steps = suite.observe(case | {"calls": [f"{flag} {call}" for call in looks]}, site)
        return [(step["status"], step["return"]) for step in steps]

    suite.observe(case, site)  # makes the managed files, whose digests can then be reused
    case = {key: value for key, value in case.items() if key != "setup"}
    for _ in range(CHANGES):
        seen(case)
        changed = with_one_change(case, dice)
        assert seen(changed) == seen(changed, "--no-reuse")
