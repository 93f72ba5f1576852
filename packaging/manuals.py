"""Reads the commands and options out of the command lines, and writes their man pages."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any, NamedTuple

import typer.main

from localsalt import __version__
from localsalt.cli import call
from localsalt.cli.app import app


class Option(NamedTuple):
    names: list[str]  # an argument has one, with no dash
    value: str  # what it takes; empty for a flag
    help: str
    choices: list[str]


class Command(NamedTuple):
    name: str  # with its parents: "localsalt secret set"
    usage: str
    help: str
    arguments: list[Option]
    options: list[Option]
    commands: list[Command]

    @property
    def word(self) -> str:
        return self.name.split()[-1]

    @property
    def summary(self) -> str:
        return " ".join(self.help.split("\n\n")[0].split())

    def walk(self) -> Iterator[Command]:
        yield self
        for command in self.commands:
            yield from command.walk()


def localsalt() -> Command:
    return _from_typer("localsalt", typer.main.get_command(app))


def _from_typer(name: str, command: Any) -> Command:
    arguments, options, usage = [], [], ["[OPTIONS]"]
    for given in command.params:
        if given.hidden:
            continue
        value = (given.metavar or given.name).upper()
        choices = list(map(str, getattr(given.type, "choices", ())))
        if given.param_type_name == "argument":
            arguments.append(Option([value], "", given.help or "", choices))
            shown = value + ("..." if given.nargs < 0 and "..." not in value else "")
            usage.append(shown if given.required or "[" in shown else f"[{shown}]")
        else:
            value = "" if given.is_flag or given.count else value
            options.append(
                Option(given.opts + given.secondary_opts, value, given.help or "", choices)
            )
    options.append(Option(["-h", "--help"], "", "Show the help.", []))
    below = getattr(command, "commands", {})
    commands = [_from_typer(f"{name} {word}", it) for word, it in below.items() if not it.hidden]
    usage += ["COMMAND"] if commands else []
    return Command(name, " ".join(usage), command.help or "", arguments, options, commands)


def salt_call() -> Command:
    parser = call._parser()
    options = [
        Option(
            list(action.option_strings),
            "" if action.nargs == 0 else str(action.metavar or action.dest.upper()),
            action.help or "",
            list(map(str, action.choices or ())),
        )
        for action in parser._actions
        if action.help != argparse.SUPPRESS
    ]
    usage = str(parser.usage).removeprefix("%(prog)s ")
    return Command(parser.prog, usage, str(parser.description), [], options, [])


def man_page(top: Command) -> str:
    lines = [
        f'.TH {top.name.upper()} 1 "" "localsalt {__version__}"',
        *(".nh", ".ad l", ".SH NAME", f"{_roff(top.name)} \\- {_roff(top.summary)}"),
        *(".SH SYNOPSIS", f".B {_roff(top.name)}", _roff(top.usage)),
        *(".SH OPTIONS", *_option_lines(top)),
    ]
    for number, command in enumerate(list(top.walk())[1:]):
        lines += [] if number else [".SH COMMANDS"]
        lines.append(f'.SS "{_roff(command.name)} {_roff(command.usage)}"')
        lines.append("\n.PP\n".join(map(_roff, command.help.split("\n\n"))))
        lines += _option_lines(command)
    lines += [".SH FILES", ".TP", "/etc/salt/minion, /etc/salt/minion.d/*.conf", "The config."]
    lines += [".TP", "/var/lib/localsalt", "The history, and other records that must last."]
    lines += [".TP", "/var/cache/localsalt", "What can be fetched again."]
    other = "salt\\-call" if top.commands else "localsalt"
    return "\n".join(filter(None, [*lines, ".SH SEE ALSO", f".BR {other} (1)"])) + "\n"


def _option_lines(command: Command) -> Iterator[str]:
    for option in (*command.arguments, *command.options):
        if option.names != ["-h", "--help"] or " " not in command.name:
            names = ", ".join(f"\\fB{_roff(name)}\\fR" for name in option.names)
            choices = f" (one of {', '.join(option.choices)})" if option.choices else ""
            yield f".TP\n{names}" + (f" \\fI{_roff(option.value)}\\fR" if option.value else "")
            yield _roff(option.help + choices)


def _roff(text: str) -> str:
    text = " ".join(text.split()).replace("\\", "\\e").replace("-", "\\-")
    text = text.replace('"', "\\(dq").replace("'", "\\(aq").replace("`", "\\(ga")
    return f"\\&{text}" if text.startswith(".") else text
