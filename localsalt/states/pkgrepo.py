"""Package repositories, for apt or dnf.

Arguments:
    name: On apt, a line for sources.list, or `ppa:OWNER/NAME`. On dnf, the repository's ID.
"""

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
    """Add a repository, or bring one into line.

    On apt, the signing key goes to the file that `signed-by` names. Without one, apt trusts the key
    for every source.

    Arguments:
        ...: On dnf, any other argument, such as `baseurl` or `gpgkey`, is a setting of the
            repository. An empty value removes the setting.

    Example:
        shop-packages:
          pkgrepo.managed:
            - name: deb https://apt.example.com/shop stable main
            - file: /etc/apt/sources.list.d/shop.list
            - signedby: /etc/apt/keyrings/shop.asc
            - key_url: salt://shop/signing-key.asc
            - refresh: false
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

    On apt, other components of the same source stay.

    Arguments:
        keyid: On apt, also remove this key from apt's keyrings and from /etc/apt/keyrings.
        keyid_ppa: Also remove the key that Launchpad names for the PPA.
        enabled, disabled, humanname, comments, refresh, refresh_db, file, clean_file, consolidate,
            signedby, trusted, key_url, key_text, keyserver, aptkey, allow_insecure_key: Passed
            over: they play no part in finding the repository.

    Example:
        old-shop-packages:
          pkgrepo.absent:
            - name: deb https://apt.example.com/old stable main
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
