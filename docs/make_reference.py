"""Write docs/reference/, and the tables of other pages, from the states and functions."""

import importlib
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from localsalt.core.registry import Function, Kind, functions_of, module_names
from localsalt.core.traits import InImage, Makes, Undo, nothing
from localsalt.engine import keywords
from localsalt.fileserver.git import options as git_options
from localsalt.modules._manual import ANY_OTHER, Line, docstring_of, grouped, lines_of
from localsalt.tools.review import profiles

FOLDER = Path(__file__).parent / "reference"

# The names of Salt's files, where they are not those of the modules. None: Salt has no such module.
_IN_SALT: dict[Kind, dict[str, str | None]] = {
    "states": {
        "acl": "linux_acl",
        "debconf": "debconfmod",
        "dockercompose": None,
        "ini": "ini_manage",
        "pip": "pip_state",
        "salt": "saltmod",
        "virtualenv": "virtualenv_mod",
        "x509": "x509_v2",
    },
    "modules": {
        "acl": "linux_acl",
        "blockdev": "disk",
        "cmd": "cmdmod",
        "debconf": "debconfmod",
        "docker": "dockermod",
        "group": "groupadd",
        "ini": "ini_manage",
        "ip": "debian_ip",
        "kernelpkg": "kernelpkg_linux_apt",
        "locale": "localemod",
        "log": "logmod",
        "lowpkg": "dpkg_lowpkg",
        "lvm": "linux_lvm",
        "partition": "parted_partition",
        "pkg": "aptpkg",
        "random": "mod_random",
        "service": "systemd_service",
        "shadow": "linux_shadow",
        "slack": "slack_notify",
        "sys": "sysmod",
        "sysctl": "linux_sysctl",
        "user": "useradd",
        "virtualenv": "virtualenv_mod",
        "window": None,
        "x509": "x509_v2",
    },
}
# Salt 3008 has left these to extensions, so their pages are those of 3006.
_LEFT_SALT: dict[Kind, tuple[str, ...]] = {
    "states": (
        *("acme", "alternatives", "docker_", "gem", "mysql_"),
        *("npm", "pdbedit", "slack", "webutil"),
    ),
    "modules": ("acme", "docker", "gem", "pdbedit"),
}

_STATES_HEAD = """\
# States

Each module has a page, with a line for every argument of its states. Any state also takes the
[requisites](#requisites) and the [global arguments](#global-arguments). On a host,
`salt-call sys.state_doc file.managed` shows the same text.
`make docs` writes these pages from the code."""
_REQUISITES_HEAD = """\
## Requisites

A requisite lists other states. Each is written as `MODULE: ID` or `MODULE: NAME`, or as an ID
alone, and `sls: NAME` stands for all the states of an SLS file.

```yaml
restart-printer:
  cmd.run:
    - name: systemctl restart printer
    - require:
      - pkg: printer-driver
    - onchanges:
      - file: /etc/printer.conf
```"""
_MODULE_NOTE = (
    "Arguments in bold are required. One that shows no default is off or unset, unless its line "
    "says otherwise. `name` is the state's ID unless you give one. Any state also "
    "takes the [requisites](../states.md#requisites) and the "
    "[global arguments](../states.md#global-arguments)."
)


def pages() -> dict[Path, str]:
    """The text of each page of states and functions."""
    texts = {FOLDER / "states.md": _index_of_states(), FOLDER / "functions.md": _all_functions()}
    for module in module_names("states"):
        texts[FOLDER / "states" / f"{module}.md"] = _states_of(module)
    return {path: "\n\n".join(filter(None, parts)) + "\n" for path, parts in texts.items()}


def _index_of_states() -> Iterator[str]:
    modules = module_names("states")
    yield _STATES_HEAD
    yield " ".join(f"[{module}](states/{module}.md)" for module in modules)

    lines = [Line(*line) for line in docstring_of(keywords).lines.items()]
    lines += [Line(key, f"Refused: {reason}.") for key, reason in keywords.REFUSED.items()]
    yield _REQUISITES_HEAD
    yield _table_of_lines([line for line in lines if line.argument in keywords.LINKS])
    yield "## Global arguments"
    yield _table_of_lines([line for line in lines if line.argument not in keywords.LINKS])

    yield "## Modules"
    for module in modules:
        yield f"### {module}"
        yield _about("states", module).partition("\n\n")[0]
        yield _links_to_states(module, f"states/{module}.md")


def _states_of(module: str) -> Iterator[str]:
    yield f"# {module}"
    yield _about("states", module)
    yield _links_to_states(module, "")
    yield f"{_MODULE_NOTE} {_see_salt('states', module)}".strip()
    for state, *aliases in _with_aliases("states", module):
        docstring = docstring_of(state.run)
        yield f"## {state.name}"
        yield docstring.prose
        yield " ".join(f"It is also called `{alias.name}`." for alias in aliases)
        if docstring.example:
            yield f"```yaml\n{docstring.example}\n```"
        yield _table_of_lines(lines_of(state), state)


def _links_to_states(module: str, page: str) -> str:
    states = [entries[0].name for entries in _with_aliases("states", module)]
    return ", ".join(f"[{name}]({page}#{name.replace('.', '')})" for name in states)


def _table_of_lines(lines: list[Line], state: Function | None = None) -> str:
    rows = ["| argument | meaning |", "|---|---|"]
    for text, arguments in grouped(lines).items():
        has_effect = Line("", text).has_effect
        cells = [_cell(argument, state if has_effect else None) for argument in arguments]
        meaning = text.replace("|", "\\|")
        rows.append(f"| {', '.join(cells)} | {meaning} |")
    return "\n".join(rows)


def _cell(argument: str, state: Function | None) -> str:
    """An argument's name, with its default if that says anything."""
    if argument == ANY_OTHER:
        return "any other"
    if state is None or argument == "name" or argument not in state.signature.parameters:
        return f"`{argument}`"
    if argument not in state.signature.defaults:
        return f"**`{argument}`**"
    default = state.signature.defaults[argument]
    if default in (None, False, ""):
        return f"`{argument}`"
    return f"`{argument}` (default `{default}`)"


def _all_functions() -> Iterator[str]:
    modules = module_names("modules")
    yield "# Execution functions"
    yield "`make docs` writes this page from the code."
    yield "Arguments in bold are required. A default of None is not shown."
    yield " ".join(f"[{module}](#{module})" for module in modules)
    for module in modules:
        yield f"## {module}"
        yield _about("modules", module)
        yield _see_salt("modules", module)
        for entries in _with_aliases("modules", module):
            yield f"### {', '.join(sorted(entry.name for entry in entries))}"
            yield entries[0].doc
            if arguments := ", ".join(_arguments(entries[0])):
                yield f"Arguments: {arguments}."
            if entries[0].refuses:
                yield f"Refused: {', '.join(f'`{key}`' for key in entries[0].refuses)}."


def _about(kind: Kind, module: str) -> str:
    return docstring_of(importlib.import_module(f"localsalt.{kind}.{module}")).prose


def _with_aliases(kind: Kind, module: str) -> list[list[Function]]:
    """Each function under all its names, of which its own is the first."""
    names: dict[object, list[Function]] = {}
    for entry in functions_of(kind, module).values():
        names.setdefault(entry.run, []).append(entry)
    return sorted(names.values(), key=lambda entries: entries[0].name)


def _see_salt(kind: Kind, module: str) -> str:
    file = _IN_SALT[kind].get(module, module)
    if file is None:
        return "Salt has no such module."
    version = "3006" if module.startswith(_LEFT_SALT[kind]) else "latest"
    url = f"https://docs.saltproject.io/en/{version}/ref/{kind}/all/salt.{kind}.{file}.html"
    return f"See also [Salt's page on `{module}`]({url})."


def _arguments(entry: Function) -> Iterator[str]:
    signature = entry.signature
    for name in signature.parameters:
        default = signature.defaults.get(name)
        if name not in signature.defaults:
            yield f"**`{name}`**"
        elif isinstance(default, str | int | float):
            yield f"`{name}={default!r}`"
        else:
            yield f"`{name}`"
    if signature.any_positional or signature.any_keywords:
        yield "and others"


_UNDONE_BY = {
    Undo.NEEDLESS: "nothing, since they leave nothing behind",
    Undo.FILES: "restoring files",
    Undo.SYSCTLS: "setting the kernel's values back",
    Undo.SERVICES: "starting, stopping, enabling or restarting the service",
    Undo.FIREWALL: "loading the old rules",
    Undo.SELINUX: "putting SELinux's settings back",
    Undo.CONTAINERS: "[bringing back the earlier containers](../containers.md)",
    Undo.FIREWALLD: "restoring firewalld's config, and reloading it",
}
_AT_BOOT = "writes what a boot reads, if anything, and defers the rest"
_IN_AN_IMAGE = {
    InImage.AT_BOOT: f"{_AT_BOOT} | deferred only if it is a command",
    InImage.STARTS_AT_BOOT: f"{_AT_BOOT} | deferred only if it is a command",
    InImage.HOLDS_BACK: "does what needs no running system, and defers the rest | deferred",
    InImage.NEEDS_LIVE: "deferred | deferred",
    InImage.NOTIFIES: "deferred if it needs an agent or has a message to post | runs",
    InImage.COMMAND: "runs, as a command, unless it calls a function below | deferred",
}


_PRUNED = {
    Makes.FILES: "`files` | the files, links and folders that it made, with their parents",
    Makes.SERVICES: "`services` | the service, if it enabled it",
    Makes.PACKAGES: "`packages` | the packages that it named and installed",
    Makes.CONTAINERS: "`containers` | the container or the project, if it created it",
    Makes.USERS: "`users` | the user, if it added them",
}


def _watched(entry: Function) -> str | None:
    hook = entry.traits.manages
    if hook in (None, nothing):
        return None
    return (hook.__doc__ or "What it manages.").splitlines()[0]


def _undone(entry: Function) -> str | None:
    return "; ".join(_UNDONE_BY[part] for part in entry.traits.undo)


def _names(kind: Kind, wanted: Callable[[Function], object]) -> str:
    """The wanted entries, with `module.*` for all of a module."""
    words = []
    for module in module_names(kind):
        entries = functions_of(kind, module)
        chosen = sorted(short for short, entry in entries.items() if wanted(entry))
        if len(chosen) == len(entries) > 1:
            words.append(f"`{module}.*`")
        else:
            words += [f"`{module}.{short}`" for short in chosen]
    return ", ".join(words)


def _table(kind: Kind, heads: list[str], describe: Callable[[Function], str | None]) -> str:
    """A row for each description, with the entries that have it."""
    entries = (it for module in module_names(kind) for it in functions_of(kind, module).values())
    rows = [f"| {' | '.join(heads)} |", "|---" * len(heads) + "|"]
    for text in dict.fromkeys(filter(None, map(describe, entries))):
        names = _names(kind, lambda entry, text=text: describe(entry) == text)
        rows.append(f"| {names} | {text} |")
    return "\n".join(rows)


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(set(names)))


def _git_options() -> str:
    rows = ["| Source | For all remotes, or for one | Only for one remote |", "|---|---|---|"]
    for role, names in git_options._GLOBAL.items():
        rows.append(f"| {role} | {_quoted(names)} | {_quoted(git_options._PER_REMOTE[role])} |")
    return "\n".join(rows)


# A page holds one of these between `<!-- make docs: NAME -->` and `<!-- end -->`.
TABLES: dict[str, Callable[[], str]] = {
    "watched": lambda: _table("states", ["states", "what is watched"], _watched),
    "undone": lambda: _table("states", ["states", "undone by"], _undone),
    "pruned": lambda: _table(
        "states", ["states", "kind", "what can go"], lambda entry: _PRUNED.get(entry.traits.made)
    ),
    "not undone": lambda: _names("states", lambda entry: not entry.traits.undo),
    "in an image": lambda: _table(
        "states",
        ["states", "in an image", "when it is deferred, a state that follows it"],
        lambda entry: _IN_AN_IMAGE.get(entry.traits.in_image),
    ),
    "need a running system": lambda: _names("modules", lambda entry: entry.traits.needs_live),
    "rendered": lambda: _names("states", lambda entry: entry.traits.content),
    "git options": _git_options,
    "profile options": lambda: _quoted(profiles.OPTIONS),
}
MARKED = re.compile(r"(<!-- make docs: (.*) -->\n)(?s:.*?)(<!-- end -->)")


def with_tables(text: str) -> str:
    """A page, with each of its marked parts made afresh."""
    return MARKED.sub(lambda part: f"{part[1]}\n{TABLES[part[2]]()}\n\n{part[3]}", text)


if __name__ == "__main__":
    for path in FOLDER.parent.rglob("*.md"):
        path.write_text(with_tables(path.read_text()))
    shutil.rmtree(FOLDER / "states", ignore_errors=True)  # a module may have gone
    (FOLDER / "states").mkdir(parents=True)
    for path, text in pages().items():
        path.write_text(text)
