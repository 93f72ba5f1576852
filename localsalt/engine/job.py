"""Calls one execution function as a job of its own: from a command line, a schedule or a master."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import RenderError
from localsalt.core.tuples import NamedTuple

_KEYWORD = re.compile(r"([^\d\W][\w.-]*)=(?!=)(.*)", re.DOTALL)


class Call(NamedTuple):
    """One execution function and its arguments, as somebody asked for it."""

    function: str
    args: list[Any]
    kwargs: dict[str, Any]
    unmask: bool = False  # by a flag, such as `--show-secrets`

    @property
    def shows_secrets(self) -> bool:
        """Whether it asks for a return that is not masked, by a flag or by `unmask=True`."""
        return self.unmask or take_unmask(self.function, dict(self.kwargs), self.args)


class Return(NamedTuple):
    """What a call gave, before it is masked."""

    value: Any
    retcode: int
    outputter: str | None


def run_job(ctx: Context, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Return:
    """Call a function and work out its status. Entry points use `gitops.runner`, not this."""
    function = ctx.lookup("modules", name)
    if name.startswith("cmd.") and "python_shell" in function.signature.parameters:
        # Typed by a person, so it gets a shell. From a template or a module it does not.
        kwargs = {"python_shell": True, **kwargs}
    value = function.shown(ctx, *args, **kwargs)
    says_failed = isinstance(value, Mapping) and not all(
        value.get(key, True) for key in ("result", "success")
    )
    retcode = ctx.run.retcode or (1 if says_failed else 0)
    return Return(value, retcode, function.outputter)


def take_unmask(name: str, kwargs: dict[str, Any], args: Sequence[Any] = ()) -> bool:
    """Remove `unmask` from `kwargs`, and say whether it asks to see secrets.

    For a service it is about the unit, so it stays.
    """
    if name == "state.single":
        name = str(args[0] if args else kwargs.get("fun"))
    return not name.startswith("service.") and kwargs.pop("unmask", None) is True


def parse_call(words: Sequence[str], no_parse: Collection[str] = (), unmask: bool = False) -> Call:
    """The call that a command line asks for: a function's name, then its arguments."""
    args, kwargs = parse_arguments(words[1:], no_parse)
    return Call(words[0], args, kwargs, unmask)


def parse_arguments(
    words: Iterable[str], no_parse: Collection[str] = ()
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments and keywords in a command line's words, read by Salt's rules."""
    args, kwargs = [], {}
    for word in words:
        match = _KEYWORD.fullmatch(word)
        if match and "\n" not in word.rstrip("\n"):  # a script that starts with `a=1` is not one
            key, text = match.groups()
            kwargs[key] = text if key in no_parse else parse_value(text)
        elif match and word[match.end(1) + 1 :].lstrip()[:1] in ("{", "["):
            kwargs[match[1]] = parse_value(" ".join(match[2].splitlines()))
        else:
            args.append(parse_value(word))
    return args, kwargs


def parse_value(text: str) -> Any:
    """The YAML value of `text`, unless it reads better as plain text."""
    if text == "None":
        return None
    is_digit_groups = "_" in text and not text.strip(" 0123456789_")
    if (
        text.strip() in ("", "---", "...", "|", "!")
        or is_digit_groups
        or re.search("[\t\r\n]", text)
    ):
        return text
    from localsalt.core import saltyaml

    try:
        value = saltyaml.load(text)
    except RenderError:
        return text
    if isinstance(value, dict | list):
        return value if text[0] in "{[" else text
    if "#" in text and isinstance(value, str | None):
        # What follows `#` is no comment here, unless the quotes made it a whole value.
        return value if text[0] in "'\"" and text[-1] == text[0] else text
    return value if isinstance(value, str | int | float | None) else text


def parse_published(items: Iterable[Any]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments and keywords of a master's job.

    A master has read the values already, but `key=value` text is still a keyword.
    """
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for item in items:
        if isinstance(item, dict) and item.get("__kwarg__") is True:
            kwargs |= {str(key): value for key, value in item.items()}
        elif isinstance(item, str) and "=" in item and (named := parse_arguments([item])[1]):
            kwargs |= named
        else:
            args.append(item)
    return args, {key: value for key, value in kwargs.items() if not _is_bookkeeping(key)}


def _is_bookkeeping(key: str) -> bool:
    return key in ("__kwarg__", "orchestration_jid") or key.startswith(("__pub_", "__orchestr"))
