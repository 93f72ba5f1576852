"""What the parity cases of the `stateconf` renderer cannot show: its errors."""

import pytest


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#!stateconf yaml . mako\n.a: test.nop", "main.sls: stateconf takes -G"),
        ("#!stateconf\n.goal: test.nop", "main.sls: the ID '.goal' is kept for"),
        ("#!stateconf\n.a: test.nop\nmain::a: test.nop", "'.a' and 'main::a' are the same ID"),
        ("#!stateconf\n- a", "main.sls: an SLS must map IDs to states"),
        ("#!stateconf\ninclude: [...a]", "'...a' leads out of the tree"),
        ("#!stateconf\n\n.a: {{ nope }}", "main.sls:3: 'nope' is undefined"),
        ("#!stateconf\n.a:\n  test.nop:\n  - require: [test: .b]", "main.sls:4: state 'main::a'"),
        ("#!jinja yaml\na: test.nop", "main.sls:1: the renderer 'jinja' does not take 'yaml'"),
    ],
)
def test_an_error_names_its_place(site, text, message):
    result = site.apply(text)
    assert result.status == 1
    assert message in result.data[0]


def test_extending_a_local_id_keeps_its_name(site):
    site.write("states/base.sls", "#!stateconf\n.a: {test.succeed_without_changes: [name: kept]}")
    sls = "#!stateconf\ninclude: [base]\nextend: {'.base::a': {test: [comment: changed]}}"
    state = site.apply(sls).states["base::a"]
    assert (state["name"], state["comment"]) == ("kept", "changed")
