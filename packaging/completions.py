"""Completions for bash, zsh and fish. They start no program, so they answer at once."""

from __future__ import annotations

import re
from shlex import quote

from manuals import Command, Option

# Sets `at` to the command that the words so far have chosen. The same in bash and zsh.
_FIND_COMMAND = """\
    local at={name} word skip=
    for word in {words}; do
        if [[ -n $skip ]]; then
            [[ $word == = ]] || skip=
            continue
        fi
        case "$at $word" in
            {commands}) at="$at $word" ;;
            {takers}) skip=1 ;;
        esac
    done
"""


def _find_command(top: Command, words: str) -> str:
    takers = [
        quote(f"{command.name} {name}")
        for command in top.walk()
        for option in command.options
        for name in option.names
        if option.value
    ]
    commands = " | ".join(quote(command.name) for command in top.walk())
    return _FIND_COMMAND.format(
        name=top.name, words=words, commands=commands, takers=" | ".join(takers)
    )


def _choices(top: Command, action: str) -> str:
    return "".join(
        f"            {quote(f'{command.name} {name}')}) {action.format(' '.join(it.choices))} ;;\n"
        for command in top.walk()
        for it in command.options
        for name in it.names
        if it.choices
    )


def _function(top: Command) -> str:
    return "_" + top.name.replace("-", "_")


def bash(top: Command) -> str:
    cases = "".join(
        f"            {quote(command.name)}) "
        f"options={quote(' '.join(name for it in command.options for name in it.names))} "
        f"offer={quote(' '.join(it.word for it in command.commands))} ;;\n"
        for command in top.walk()
    )
    return f"""\
{_function(top)}() {{
{_find_command(top, '"${COMP_WORDS[@]:1:COMP_CWORD-1}"')}\
    local current=${{COMP_WORDS[COMP_CWORD]}} last=${{COMP_WORDS[COMP_CWORD-1]}} offer= options=
    if [[ -n $skip ]]; then
        [[ $last != = ]] || last=${{COMP_WORDS[COMP_CWORD-2]}}
        [[ $current != = ]] || current=
        case "$at $last" in
{_choices(top, "offer='{}'")}\
        esac
    else
        case $at in
{cases}\
        esac
        [[ $current != -* ]] || offer=$options
    fi
    mapfile -t COMPREPLY < <(compgen -W "$offer" -- "$current")
}}
complete -o default -F {_function(top)} {top.name}
"""


def zsh(top: Command) -> str:
    cases = ""
    for command in top.walk():
        options = [quote(f"{name}:{it.help}") for it in command.options for name in it.names]
        commands = [quote(f"{it.word}:{it.summary}") for it in command.commands]
        cases += f"            {quote(command.name)})\n"
        cases += f"                flags=({' '.join(options)})\n"
        cases += f"                offer=({' '.join(commands)}) ;;\n"
    return f"""\
#compdef {top.name}
{_find_command(top, '"${(@)words[2,CURRENT-1]}"').replace("== =", "== '='")}\
    local -a flags offer
    if [[ -n $skip ]]; then
        case "$at ${{words[CURRENT-1]}}" in
{_choices(top, "offer=({})")}\
        esac
    else
        case $at in
{cases}\
        esac
        [[ ${{words[CURRENT]}} != -* ]] || offer=("${{flags[@]}}")
    fi
    if (($#offer)); then _describe {top.name} offer; else _files; fi
"""


def fish(top: Command) -> str:
    at = f"_{_function(top)}_is_at"
    takers = [f"{c.name} {n}" for c in top.walk() for it in c.options if it.value for n in it.names]
    lines = [
        f"function {at}",
        f"    set -l at {top.name}",
        "    set -l skip",
        "    for word in (commandline -opc)[2..]",
        '        if test -n "$skip"',
        "            set skip",
        f'        else if contains -- "$at $word" {" ".join(_fish(it.name) for it in top.walk())}',
        '            set at "$at $word"',
        f'        else if contains -- "$at $word" {" ".join(map(_fish, takers))}',
        "            set skip 1",
        "        end",
        "    end",
        '    test "$at" = "$argv"',
        "end",
    ]
    for command in top.walk():
        start = f"complete -c {top.name} -n {_fish(f'{at} {command.name}')}"
        lines += [f"{start} -f -a {it.word} -d {_fish(it.summary)}" for it in command.commands]
        lines += [f"{start} {_fish_option(option)}" for option in command.options]
    return "\n".join(lines) + "\n"


def _fish_option(option: Option) -> str:
    words = [f"-l {name[2:]}" if name[1] == "-" else f"-s {name[1:]}" for name in option.names]
    if option.choices:
        words.append(f"-x -a {_fish(' '.join(option.choices))}")
    elif option.value:
        words.append("-r -F")
    return " ".join([*words, "-d", _fish(option.help)])


def _fish(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"
