"""The system's locale, and the locales that are compiled for it."""

from __future__ import annotations

import os
import re
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import CommandError, HostError, UsageError
from localsalt.core.registry import function
from localsalt.host import commands, files
from localsalt.modules import _lines, _shield

_SYSTEMD_FILE = "/etc/locale.conf"
_DEBIAN_FILE = "/etc/default/locale"
_WANTED = "/etc/locale.gen"
_SUPPORTED = ("/usr/share/i18n/SUPPORTED", "/usr/local/share/i18n/SUPPORTED")
_NAME = re.compile(r"([A-Za-z]+)(_\w+)?(?:\.([\w.-]+))?(@\w+)?(?: ([\w.-]+))?")


def _parts(locale: str) -> tuple[str, ...]:
    """Language, `_TERRITORY`, codeset, `@modifier` and character map; those missing are empty."""
    found = _NAME.fullmatch(locale.strip())
    if found is None:
        raise UsageError(f"{locale!r} is not the name of a locale, such as en_US.UTF-8")
    return found.groups("")


def _canonical(locale: str) -> tuple[str, ...] | None:
    """The same for en_US.UTF-8 and en_US.utf8."""
    if not _NAME.fullmatch(locale.strip()):
        return None
    language, territory, codeset, modifier, _ = _parts(locale)
    return language, territory.upper(), codeset.lower().replace("-", ""), modifier


def _settings() -> dict[str, str]:
    for path in (_SYSTEMD_FILE, _DEBIAN_FILE):
        found = (re.match(r"\s*(LANG\w*|LC_\w+)=[\"']?([^\"'\s]*)", x) for x in _lines.read(path))
        if settings := {match[1]: match[2] for match in found if match}:
            return settings
    return {}


@function
def list_avail(ctx: Context) -> list[str]:
    """The locales that are compiled."""
    return ctx.fact("locales", lambda: commands.check(["locale", "-a"]).split())


@function
def avail(ctx: Context, locale: str) -> bool:
    """Whether a locale is compiled, however its codeset is spelled."""
    wanted = _canonical(locale)
    return wanted is not None and wanted in map(_canonical, list_avail(ctx))


@function
def get_locale(ctx: Context) -> str:
    """The system's LANG; empty if it has none."""
    return _settings().get("LANG", "")


@function
def set_locale(ctx: Context, locale: str) -> bool:
    """Set the system's LANG. LANGUAGE and the LC_ variables stay."""
    _parts(_lines.word("locale", locale))
    if _shield.systemd_is_running(ctx) and commands.which("localectl"):
        # Debian from 13 on forbids this, and a host may lack D-Bus; then the file is edited.
        settings = [f"{key}={value}" for key, value in (_settings() | {"LANG": locale}).items()]
        commands.run(["localectl", "set-locale", *settings])
    if get_locale(ctx) != locale:
        debian = ctx.grains.get("os_family") == "Debian"
        if debian:
            _set_lang(ctx, _DEBIAN_FILE, f'"{locale}"')
        if not debian or get_locale(ctx) != locale:
            _set_lang(ctx, _SYSTEMD_FILE, locale)
    ctx.forget_facts()
    if not avail(ctx, locale):
        ctx.warn(f"the system's locale {locale} is not compiled; locale.present does that")
    return True


def _set_lang(ctx: Context, path: str, value: str) -> None:
    lines = _lines.read(path)
    found = [at for at, line in enumerate(lines) if line.lstrip().startswith("LANG=")]
    _lines.write(ctx, path, _lines.replaced(lines, found, [f"LANG={value}"]))


@function
def gen_locale(ctx: Context, locale: str, verbose: bool = False) -> Any:
    """Compile a locale. With `verbose`, returns what the compiler printed and its status."""
    language, territory, codeset, modifier, charmap = _parts(locale)
    if os.path.exists(_WANTED) and commands.which("locale-gen"):
        _want(ctx, _supported_entry(locale, charmap))
        argv = ["locale-gen", "--keep-existing"]
    else:
        encoding = charmap or re.sub("(?i)^utf-?8$", "UTF-8", codeset)
        argv = ["localedef", "-i", language + territory + modifier]
        argv += [*(["-f", encoding] if encoding else []), locale.split()[0]]
    done = commands.run(argv)
    ctx.forget_facts()
    if not avail(ctx, locale):
        said = done.stderr.strip() or done.stdout.strip()
        raise CommandError(f"{argv[0]} did not compile {locale}: {said}")
    return (
        {key: getattr(done, key) for key in ("pid", "retcode", "stdout", "stderr")}
        if verbose
        else True
    )


def _supported_entry(locale: str, charmap: str) -> str:
    for entry in (line.strip() for path in _SUPPORTED for line in _lines.read(path)):
        if _canonical(entry) == _canonical(locale) and entry.endswith(charmap):
            return entry
    raise HostError(f"there is no locale {locale!r} in {_SUPPORTED[0]}")


def _want(ctx: Context, entry: str) -> None:
    """List it in locale.gen, so that it survives an upgrade.

    Salt too leaves a blank line and a backup.
    """
    lines = _lines.read(_WANTED)
    if entry not in map(str.strip, lines):
        text = _lines.join(lines)
        hidden = rf"^\s*#\s*{re.escape(entry)}\s*$"
        text, found = re.subn(hidden, f"{entry}\n", text, count=1, flags=re.MULTILINE)
        files.copy(os.path.realpath(_WANTED), f"{_WANTED}.bak")
        _lines.write(ctx, _WANTED, _lines.split(text if found else f"{text}{entry}\n\n"))
