"""Posts to Slack during a run."""

from __future__ import annotations

from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Applied, Changed, Deferred, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.slack import credential, kept_secret


class ByToken(NamedTuple):
    """For a message that is posted with a token.

    Arguments:
        api_key: The token of the Slack app.
        from_name: The sender's name.
        icon: With a token, the URL of the sender's picture.
        attachments: With a token, a list of Slack's attachments.
        blocks: With a token, a list of Slack's blocks.
    """

    api_key: str | None = None
    from_name: str | None = None
    icon: str | None = None
    attachments: Any = None
    blocks: Any = None


class ByWebhook(NamedTuple):
    """For a message that is posted through a webhook.

    Arguments:
        webhook: The URL of an incoming webhook, or its part after `/services/`.
        attachment: With a webhook, text to show below the message.
        color: The colour of the bar beside that text.
        short: Show that text in a narrow field.
        username: With a webhook, the sender's name, in place of `from_name`.
        icon_emoji: With a webhook, the emoji for the sender's picture.
    """

    webhook: str | None = None
    attachment: Any = None
    color: str = "good"
    short: bool = False
    username: str | None = None
    icon_emoji: str | None = None


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.NOTIFIES, harmless=True)
def post_message(
    ctx: Context,
    name: str,
    message: Any = None,
    channel: str | None = None,
    *,
    by_token: ByToken,
    by_webhook: ByWebhook,
) -> Outcome:
    """Post a message in every run; use `onchanges` or `onfail` to say when. It reports no changes.

    Give `api_key` or `webhook`. With neither, it uses `slack.api_key`, or else `slack.hook`, from
    the config or the pillar.

    Arguments:
        name: Only a label.
        message: The text.
        channel: The channel, such as `'#ops'` in quotes. A token needs one.
    """
    token, hook = kept_secret(ctx, by_token.api_key), kept_secret(ctx, by_webhook.webhook)
    if token and hook:
        raise UsageError("give api_key or webhook, not both")
    if message in (None, "") and not (by_token.blocks or by_token.attachments):
        raise UsageError("slack.post_message needs a message")
    if not ctx.live:
        return Deferred("an image posts no messages")
    if not hook and (token := credential(ctx, "api_key", token)):
        if not channel:
            raise UsageError("slack.post_message needs a channel; put a name with # in quotes")
        function, arguments = "slack.post_message", by_token._asdict() | {"api_key": token}
    elif hook := credential(ctx, "hook", hook):
        function, arguments = "slack.call_hook", _for_hook(hook, by_token, by_webhook)
    else:
        raise UsageError("give api_key or webhook, or set slack.api_key or slack.hook")

    def apply() -> Applied:
        ctx.call(function, message=message, channel=channel, **arguments)
        return Changed(f"Posted {name} to Slack", {})

    return Pending({}, apply, f"post {name} to Slack")


def _for_hook(hook: str, by_token: ByToken, by_webhook: ByWebhook) -> dict[str, Any]:
    if by_token.blocks or by_token.attachments:
        raise UsageError("blocks and attachments need api_key; a webhook takes attachment")
    arguments = by_webhook._asdict()
    del arguments["webhook"]
    return arguments | {"identifier": hook, "username": by_webhook.username or by_token.from_name}
