"""Whether the host is a virtual machine or a container, in Salt's words."""

from __future__ import annotations

from typing import Any

from localsalt.grains import Probe


def virtual(probe: Probe) -> dict[str, Any]:
    return {"virtual": probe.output("systemd-detect-virt") or "physical"}
