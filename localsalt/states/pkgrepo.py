"""Package repositories, for apt or dnf."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.core.outcome import Applied, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import Content, InImage, Makes, Managed, Undo, nothing
from localsalt.modules.pkg.repos import note_change
from localsalt.modules.pkg.repos.provider import REFUSED, Definition, repositories


def _its_file(ctx: Context, name: str, definition: Definition) -> list[Managed]:
    """The file that holds the repository; for apt, `file` if that is given."""
    return [Content(repositories(ctx).file_of(name, definition))]


@state(
    refuses=REFUSED | {"repo": "write 'name'"},
    manages=_its_file,
    makes=Makes.FILES,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.RUNS,
)
def managed(ctx: Context, name: str, *, definition: Definition, **settings: Any) -> Outcome:
    """Add a repository, or bring one into line. `enabled` or `disabled` switches it.

    On apt, `name` is a line for sources.list, which may be wrapped, and `humanname` only a label.

    file: where a new or changed source goes; a name in `.sources` gets the deb822 form.
        With `clean_file`, no other source stays in it.
    dist, comps, architectures, signedby, trusted: override that part of the line. `types`,
        `uris` and `suites` are lists that make several sources of it.
    ppa: OWNER/NAME on Launchpad, in place of a line; `ppa_auth` is USER:PASSWORD.
    key_url, key_text, or keyid and keyserver: the signing key. It goes to the file that
        `signed-by` names, or else apt trusts it for every source. A keyring that exists is
        replaced only with `aptkey: False`, or where apt has no apt-key. A remote key is fetched
        only if the source changes or its keyring is missing; `allow_insecure_key: False`
        refuses one over plain HTTP.
    refresh: False leaves fetching the lists to the next package state.

    On dnf, `name` is the repository's ID and `humanname` its `name=`. Any other argument, such
    as `baseurl` or `gpgkey`, is a setting of its section; an empty value removes the setting.
    """
    if definition.is_enabled is None:
        definition = definition._replace(enabled=True)
    plan = repositories(ctx).plan(name, definition, settings)
    if not plan.changes:
        return Converged("The repository is configured")

    def apply() -> Applied:
        plan.apply()
        try:
            note_change(ctx, definition)
        except HostError as error:
            return Failed(f"The repository is configured, but {error}", plan.changes)
        return None

    predicted = {"repo": name} if "repo" in plan.changes else plan.changes
    return Pending(plan.changes, apply, "configure the repository", lambda: predicted)


@state(refuses=REFUSED, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def absent(ctx: Context, name: str, *, definition: Definition, keyid_ppa: bool = False) -> Outcome:
    """Remove a repository, and its file if nothing else is in it.

    `name`, `ppa` and the rest name it as in pkgrepo.managed. On apt, other components of the
    same source stay.

    keyid: also remove this key from apt's keyrings and /etc/apt/keyrings.
    keyid_ppa: also remove the key that Launchpad names for the PPA.
    """
    plan = repositories(ctx).plan_removal(name, definition, keyid_ppa)
    if not plan.changes:
        return Converged("The repository is absent")

    def apply() -> Applied:
        plan.apply()
        return plan.changes

    return Pending(
        {}, apply, "remove the repository" if "repo" in plan.changes else "remove its key"
    )
