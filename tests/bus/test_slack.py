"""The `slack` functions and state, against the stand-in."""

import pytest

from localsalt.host.slack import hook_url
from tests.support.slack import Slack


@pytest.fixture
def slack(site):
    with Slack() as server:
        site.configure(localsalt={"slack_api": server.api})
        yield server


def test_post_message_sends_all_that_it_is_given(site, slack):
    blocks = [{"type": "divider"}]
    arguments = {"api_key": slack.token, "icon": "i.png", "blocks": blocks}
    assert site.function("slack.post_message", "ops", "hi", "me", **arguments) is True
    site.function("slack.post_message", "C0123", {"disk": "full"}, api_key=slack.token)
    assert slack.messages == [
        {"channel": "#ops", "text": "hi", "username": "me", "icon_url": "i.png", "blocks": blocks},
        {"channel": "C0123", "text": '{"disk": "full"}'},
    ]


@pytest.mark.parametrize("place", ["config", "pillar"])
@pytest.mark.parametrize("dotted", [True, False])
def test_credentials_come_from_the_config_or_the_pillar(site, slack, place, dotted):
    keys = {"api_key": slack.token, "hook": slack.hook}
    given = {f"slack.{key}": value for key, value in keys.items()} if dotted else {"slack": keys}
    site.set_pillar(str(given) if place == "pillar" else "{% broken")
    site.configure(**given if place == "config" else {})
    ctx = site.context()
    ctx.call("slack.post_message", "#ops", "one")
    ctx.call("slack.call_hook", "two")
    assert [message["text"] for message in slack.messages] == ["one", "two"]


def test_a_hook_is_its_url_or_the_end_of_it():
    assert hook_url("T0/B0/x") == hook_url(hook_url("T0/B0/x")) == hook_url("/services/T0/B0/x")
    assert hook_url("T0/B0/x") == "https://hooks.slack.com/services/T0/B0/x"


def test_a_rate_limit_is_waited_out_unless_it_is_long(site, slack):
    arguments = ("slack.post_message", "ops", "hi", f"api_key={slack.token}")
    slack.limit_rate(0)
    assert site.call(*arguments).status == 0
    slack.limit_rate(3600)
    assert "asks to wait 3600 s" in site.call(*arguments).stderr
    assert len(slack.messages) == 1


def test_the_state_posts_by_token_or_webhook_but_not_in_a_dry_run(site, slack):
    by_token = {"channel": "#ops", "message": "hi", "api_key": slack.token}
    assert site.state("slack.post_message", "a", test=True, **by_token)["result"] is None
    assert not slack.messages
    posted = site.state("slack.post_message", "a", **by_token)
    assert (posted["result"], posted["changes"]) == (True, {})
    site.state("slack.post_message", "b", message="m", webhook=slack.hook, attachment="more")
    assert slack.messages[0] == {"channel": "#ops", "text": "hi"}
    assert slack.messages[1]["attachments"][0]["fields"] == [{"value": "more", "short": False}]
    both = site.state("slack.post_message", "c", webhook=slack.hook, **by_token)
    assert both["result"] is False and "not both" in both["comment"]


def test_refusals_fail_and_no_credential_is_shown_or_kept(site, slack, bus):
    single = ("-l", "debug", "state.single", "slack.post_message", "a", "message=hi")
    by_token = site.salt_call(*single, "channel=nowhere", f"api_key={slack.token}")
    assert by_token.status and "channel_not_found" in by_token.stdout
    slack.next_answers.append((502, {}, f"no route to {slack.hook}"))
    by_hook = site.salt_call(*single, f"webhook={slack.hook}")
    assert by_hook.status and "HTTP 502" in by_hook.stdout
    history = site.localsalt("history", "--json").stdout
    shown = by_token.output + by_hook.output + history + repr(bus.heard())
    assert len(bus.heard()) == 2 and "channel_not_found" in history
    assert slack.token not in shown and "hooksecret" not in shown


def test_a_secret_is_masked_in_a_message(site, slack):
    ctx = site.context()
    ctx.secrets.add("hunter2hunter2")
    ctx.call("slack.call_hook", "it is hunter2hunter2", identifier=slack.hook)
    assert slack.messages == [{"text": "it is **********"}]
