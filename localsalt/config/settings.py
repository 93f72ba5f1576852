"""Our own keys, which stand under `localsalt:`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, NamedTuple

from localsalt.errors import suggestion

if TYPE_CHECKING:
    from localsalt.config import Config

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATIONS = ("poll", "interval", "splay", "fetch_timeout", "run_timeout")
SAFEGUARDS = ("allowed_signers", "revoked_keys", "keyring", "on_rewrite")
# With Salt's own keys and no `repo`, a host has its `schedule` and gets no timers unasked.
_TIMERS_WITH_REPO = {"poll": 60.0, "interval": 1800.0, "splay": 300.0}


class Settings(NamedTuple):
    """Durations are in seconds; 0 turns `poll`, `interval` or `splay` off."""

    repo: str | None = None
    ref: str | None = None
    poll: float = 0
    interval: float = 0
    splay: float = 0
    fetch_timeout: float = 60
    run_timeout: float = 3600
    age_identity: str | None = None
    allowed_signers: str | None = None
    revoked_keys: str | None = None
    keyring: str | None = None
    on_rewrite: str | None = None
    metrics_file: str | None = None

    @property
    def wants_signatures(self) -> bool:
        return bool(self.allowed_signers or self.keyring)

    @property
    def follows_rewrites(self) -> bool:
        return self.on_rewrite == "follow" if self.on_rewrite else not self.wants_signatures


def parse_duration(value: Any) -> float:
    """Seconds from `90`, `90s`, `5m`, `2h`, `1d` or `1h30m`; `False` is 0."""
    if value is False:
        return 0
    text = str(value).replace(" ", "")
    part = r"(\d+(?:\.\d+)?)([smhd]|$)"
    if not re.fullmatch(f"(?:{part})+", text):
        raise ValueError(f"{value!r} is not a duration: write seconds, or 90s, 5m, 2h, 1d")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, text))


def duration_in_words(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
    return f"{max(int(seconds // size), 0)} {name}"


def parse_settings(config: Config) -> Settings:
    block = config["localsalt"] or {}
    values: dict[str, Any] = dict(_TIMERS_WITH_REPO) if block.get("repo") else {}
    for key, value in block.items():
        # An error, not a warning: a host must not run without a safeguard that it was given.
        if key not in Settings._fields:
            hint = suggestion(str(key), Settings._fields)
            raise config.error(f"localsalt has no setting {key!r}{hint}", "localsalt", key)
        if value is not None or key in SAFEGUARDS:
            try:
                values[key] = _parse(key, value)
            except ValueError as error:
                raise config.error(f"{key}: {error}", "localsalt", key) from None
    if "revoked_keys" in values and "allowed_signers" not in values:
        raise config.error("revoked_keys needs allowed_signers", "localsalt", "revoked_keys")
    return Settings(**values)


def _parse(key: str, value: Any) -> Any:
    if key in _DURATIONS:
        seconds = parse_duration(value)
        if not seconds and key.endswith("_timeout"):
            raise ValueError("a timeout must be more than 0")
        return seconds
    if key == "on_rewrite" and value not in ("refuse", "follow"):
        raise ValueError(f"it must be refuse or follow, not {value!r}")
    if key in SAFEGUARDS and not value:
        raise ValueError("it is empty; name a file, or remove the setting")
    if not isinstance(value, str):
        raise ValueError(f"expected text, not {value!r}; put it in quotes")
    return value
