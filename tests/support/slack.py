"""A stand-in for Slack's Web API and incoming webhooks, and for any other webhook, on loopback.

with Slack() as slack:
    ...  # slack.api and slack.token, slack.hook, or slack.webhook
    slack.messages
"""

import http.server
import json

from tests.support.gitservers import LOOPBACK, Server

_HOOK = "/services/T0000/B0000/hooksecret123"
_WEBHOOK = "/alerts/websecret456"


class Slack(Server):
    scheme = "http"
    token = "xoxb-0000-standin"
    channels = ("#ops", "C0123")

    def __init__(self):
        super().__init__("")
        self.messages = []  # those that Slack accepted
        self.posts = []  # what `webhook` received
        self.next_answers = []  # (status, headers, text), given before any usual answer

    @property
    def api(self):
        return self.url("api")

    @property
    def hook(self):
        return self.url(_HOOK[1:])

    @property
    def webhook(self):
        return self.url(_WEBHOOK[1:])

    def limit_rate(self, seconds):
        refusal = '{"ok": false, "error": "ratelimited"}'
        self.next_answers.append((429, {"Retry-After": seconds}, refusal))

    def serve(self, connection):
        _Handler(connection, (LOOPBACK, 0), self)

    def answer(self, path, headers, body):
        if self.next_answers:
            return self.next_answers.pop(0)
        is_json = headers.get_content_type() == "application/json"
        message = json.loads(body) if is_json else {}
        if path == "/api/chat.postMessage":
            result = self._post_message(headers["Authorization"], message)
            return 200, {"Content-Type": "application/json"}, json.dumps(result)
        if path == _WEBHOOK:
            self.posts.append(message)
            return 204, {}, ""
        if path != _HOOK:
            return 404, {}, "no_service"
        if not _has_content(message):
            return 400, {}, "no_text" if is_json else "invalid_payload"
        self.messages.append(message)
        return 200, {}, "ok"

    def _post_message(self, authorization, message):
        if authorization != f"Bearer {self.token}":
            return {"ok": False, "error": "invalid_auth" if authorization else "not_authed"}
        if message.get("channel") not in self.channels:
            return {"ok": False, "error": "channel_not_found"}
        if not _has_content(message):
            return {"ok": False, "error": "no_text"}
        self.messages.append(message)
        return {"ok": True, "channel": "C0123", "ts": "1700000000.000100", "message": message}


def _has_content(message):
    return any(message.get(key) for key in ("text", "blocks", "attachments"))


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, headers, text = self.server.answer(self.path, self.headers, body)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(text.encode())}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass
