"""The docstrings of states describe each argument, and no others, and their examples are sound."""

import ast
import re
from functools import cache

import pytest

from localsalt.core.registry import functions_of, module_names
from localsalt.engine import keywords
from localsalt.modules._manual import ANY_OTHER, docstring_of, lines_of, owners_of
from localsalt.modules.docker import _settings
from tests.support.examples import EXAMPLES, SOURCES
from tests.support.target import REPO

STATES = [it for name in module_names("states") for it in functions_of("states", name).values()]
# As counted in six public trees and 39 formulas.
MOST_USED = """
    file.managed pkg.installed file.directory cmd.run service.running file.absent file.symlink
    pkgrepo.managed module.run cron.present git.latest file.recurse pip.installed user.present
    group.present docker_container.running selinux.fcontext_policy_present
    selinux.fcontext_policy_applied service.dead pkg.removed file.replace test.show_notification
    salt.state apache_module.enabled archive.extracted sysctl.present virtualenv.managed
    iptables.append pkgrepo.absent pkg.latest
"""
# Where the `**keywords` of a module's states are read, if not in its own execution module.
READERS = {
    "docker_container": "modules/docker",
    "docker_network": "modules/docker",
    "schedule": "engine/schedule",
}


@cache
def words_in_code(module):
    """The text constants in a state module, and in the execution module behind it."""
    places = (f"states/{module}", READERS.get(module, f"modules/{module}"))
    paths = [REPO / "localsalt" / place for place in places]
    files = [file for path in paths for file in (path.with_suffix(".py"), *path.glob("*.py"))]
    trees = [ast.parse(file.read_text()) for file in files if file.exists()]
    nodes = (node for tree in trees for node in ast.walk(tree))
    return {node.value for node in nodes if isinstance(node, ast.Constant)}


def test_every_argument_has_a_line():
    lacking = [
        f"{state.name}: {line.argument}"
        for state in STATES
        for line in lines_of(state)
        if not line.text.endswith(".")
    ]
    assert lacking == []


def test_no_line_is_for_an_argument_that_does_not_exist():
    written, used = set(), set()
    for state in STATES:
        arguments = set(state.signature.parameters)
        if state.signature.any_keywords:
            arguments |= {ANY_OTHER, *words_in_code(state.name.partition(".")[0])}
        for argument in arguments:
            used |= {(owner, argument) for owner in owners_of(state, argument)}
    for owner in {owner for owner, _ in used}:
        written |= {(owner, argument) for argument in docstring_of(owner).lines}
    assert written - used == set()


def test_every_global_argument_has_a_line():
    assert docstring_of(keywords).lines.keys() == {"name", "names", *keywords.GLOBAL}


def test_every_setting_of_a_container_has_a_line_that_names_its_aliases():
    lines = dict(lines_of(functions_of("states", "docker_container")["running"]))
    assert _settings._ALL.keys() <= lines.keys()
    named = {
        alias: argument
        for argument, text in lines.items()
        for alias in re.findall(r"Also called `(\w+)`", text)
    }
    assert named == _settings._ALIASES


@pytest.mark.parametrize("name", MOST_USED.split())
def test_a_much_used_state_has_an_example_of_itself(name):
    assert re.search(rf"(?m)^  {name}:?$", EXAMPLES[name])


def test_the_examples_pass_the_check(site):
    for path, text in SOURCES.items():
        site.write(f"repo/salt/{path}", text)
    for name, example in EXAMPLES.items():
        site.write(f"repo/salt/{name.replace('.', '-')}.sls", example)
    listed = [name.replace(".", "-") for name in EXAMPLES]
    site.write("repo/salt/top.sls", f"base: {{'*': {listed}}}")
    checked = site.localsalt("check", "--strict", site.top / "repo")
    assert checked.status == 0, checked.output
    declared = sum(len(re.findall(r"(?m)^\S", example)) for example in EXAMPLES.values())
    assert re.search(rf"Checked {declared} states .* 0 errors, 0 warnings", checked.output)


def test_state_doc_shows_the_lines_and_the_example(site):
    manual = site.function("sys.state_doc", "file.managed")["file.managed"]
    assert "\n    user: The owner, by name or number.\n" in manual  # from a group
    assert re.search(r"\n    win_owner, [^:]*: Passed over", manual)
    assert "\nExample:\n    /etc/shop/shop.conf:\n      file.managed:\n" in manual
