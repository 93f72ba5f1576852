"""What `attach` and `detach` change in the config: one file, which is theirs alone."""

from __future__ import annotations

import json
import os
import re
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from localsalt.bus.master.options import Address, parse_address, read_options
from localsalt.core.agent_status import agent_status
from localsalt.core.config import Config
from localsalt.core.config.load import load_config, load_config_without, read_mapping
from localsalt.core.config.settings import files_are_remote, is_attached
from localsalt.core.errors import ConfigError, HostError, LocalsaltError, Location, UsageError
from localsalt.host import agent_pipe, files

PATH = "minion.d/localsalt-master.conf"
_HEADER = "# `localsalt attach` and `detach` rewrite this file. Put other options in another.\n"
_OURS = {"master", "master_type", "master_finger", "file_client", "use_master_when_local"}
_AGENT_ANSWERS_WITHIN = 30.0


def parse_finger(text: str, flag: str = "--finger") -> str:
    digits = text.strip().lower().replace(":", "")
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise UsageError(
            f"{flag}: {text!r} is not a fingerprint; `salt-key -F master` shows it, "
            "as 32 pairs of hex digits"
        )
    return bytes.fromhex(digits).hex(":")


class Attachment:
    def __init__(self, config: Config) -> None:
        self.path = os.path.join(config.folder, PATH)
        self.own = read_mapping(self.path)
        if others := sorted(map(str, self.own.keys() - _OURS)):
            cause = f"this file is about to be rewritten; move {', '.join(others)} to another"
            raise ConfigError(cause, Location(self.path))
        self.rest = load_config_without(config.folder, self.path)

    def to_attach(self, names: Sequence[str], finger: str | None) -> dict[str, Any]:
        """The options that the rest of the config lacks."""
        rest, wanted = self.rest, dict[str, Any]()
        masters = self._addresses(names)
        named = names[0] if len(names) == 1 else list(names)
        if not is_attached(rest):
            wanted["master"] = named
            if rest.get("master_type") == "disable":
                wanted["master_type"] = "str"
            if rest.given.get("file_client") != "remote":
                wanted |= {"file_client": "local", "use_master_when_local": True}
        elif (now := read_options(rest).masters) != masters:
            old, new = (", ".join(map(str, it)) for it in (now, masters))
            raise rest.error(f"master is already {old}; to make it {new}, edit it here", "master")
        if finger is None and self.own.get("master", named) == named:
            finger = self.own.get("master_finger")  # to attach again is not to loosen the pin
        if finger and finger != rest.get("master_finger"):
            wanted["master_finger"] = finger
        return wanted

    def to_detach(self) -> dict[str, Any]:
        return {"master_type": "disable"} if is_attached(self.rest) else {}

    def save(self, wanted: Mapping[str, Any]) -> bool:
        """Whether anything changed. If the file would have no effect, it is put back."""
        if wanted == self.own:
            return False
        original = files.read_text(self.path)
        lines = (f"{key}: {json.dumps(value)}\n" for key, value in wanted.items())
        self._write(_HEADER + "".join(lines) if wanted else None)
        try:
            loaded = load_config(self.rest.folder)
            for key, value in wanted.items():
                if loaded.given.get(key) != value:
                    raise self._overridden(loaded, key)
        except LocalsaltError:
            self._write(original)
            raise
        return True

    def _overridden(self, loaded: Config, key: str) -> ConfigError:
        if key in loaded.given:
            return loaded.error(f"{key} is set here, which overrides {self.path}; edit it", key)
        return ConfigError("default_include leaves this file out", Location(self.path))

    def _write(self, text: str | None) -> None:
        if text is None:
            files.remove(self.path)
        else:
            files.make_folders(os.path.dirname(self.path))
            files.write(self.path, text, files.Attributes(mode=0o644))

    def _addresses(self, names: Sequence[str]) -> tuple[Address, ...]:
        try:
            for name in names:
                parse_address(name)
        except ValueError as error:
            raise UsageError(str(error)) from None
        return read_options(self.rest.overridden(master=list(names))).masters


def source_of_files(config: Config) -> str:
    return "the master" if files_are_remote(config) else "this host's own sources"


def reload_agent(config: Config) -> bool:
    """False if none is running. Returns once it dials, or has stopped, as `config` says."""
    ring = agent_pipe.ring(config, agent_pipe.EDITED)
    if ring is None:
        return False
    # Only an answer shows that the pid in the file is the living agent's.
    said = _wait_for_agent(config, lambda said: said.get("last_ring", 0) >= ring.time)
    os.kill(said["pid"], signal.SIGHUP)
    _wait_for_agent(config, lambda said: ("master" in said["parts"]) == is_attached(config))
    return True


def _wait_for_agent(config: Config, is_done: Callable[[dict[str, Any]], bool]) -> dict[str, Any]:
    deadline = time.monotonic() + _AGENT_ANSWERS_WITHIN
    while time.monotonic() < deadline:
        said = agent_status(config)
        if said and is_done(said):
            return said
        time.sleep(0.05)
    raise HostError(
        "the config is written, but the agent has not taken it up; see its log, and restart it"
    )
