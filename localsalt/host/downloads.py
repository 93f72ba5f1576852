"""Reads HTTP, HTTPS and FTP URLs as streams, under a deadline."""

from __future__ import annotations

import base64
import contextlib
import http.client
import queue
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from localsalt.core.config import Config
from localsalt.core.data import as_list
from localsalt.core.errors import SourceError, describe
from localsalt.host import dialling
from localsalt.host.http_times import retry_after

# Each such amount received earns one more second, so a big file may take long but a trickle not.
SLOWEST_BYTES_A_SECOND = 16 * 1024
_CHUNK = 1 << 18
_LONGEST_PAUSE = 30  # seconds of Retry-After that one request obeys, in all


class NotFoundError(SourceError):
    """The server answered, and has no such file."""


class TransferError(SourceError):
    """The server gave no answer, or not the whole of it."""


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # by lower-case name
    chunks: Iterator[bytes]


def public_url(url: str) -> str:
    """`url` without its user name and password."""
    scheme, separator, rest = url.partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}{separator}{host.rpartition('@')[2]}{slash}{path}"


@contextlib.contextmanager
def request(
    config: Config,
    url: str,
    *,
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    verify_ssl: bool = True,
    ca_bundle: str | None = None,
    cert: Sequence[str] = (),
    timeout: float | None = None,
) -> Iterator[Response]:
    """The server's answer, whatever its status. Any failure is a `SourceError`.

    The transfer has `timeout` seconds (by default `fetch_timeout`), more while data keeps coming
    at a useful rate, and never more than `run_timeout`. `ca_bundle` replaces the trusted
    authorities; `cert` is the file of our own certificate, and that of its key if it is apart.
    A GET or HEAD is repeated if the server is busy, and names a short wait.
    """
    settings = config.settings
    timeout = timeout or settings.fetch_timeout
    patience = min(timeout, _LONGEST_PAUSE) if method in ("GET", "HEAD") else 0
    while True:
        transfer = _Transfer(url, timeout, settings.run_timeout)
        try:
            prepared = _prepare(url, method, headers or {}, body)
            transfer.start(_opener(config, _tls(verify_ssl, ca_bundle, cert)), prepared)
        except (ValueError, OSError) as error:
            raise transfer.failure(_cause(error)) from None
        try:
            status, answered = transfer.take()
            response = Response(status, answered, iter(transfer.take, b""))
            pause = _asked_pause(response)
            if pause is None or pause > patience:
                yield response
                return
        finally:
            transfer.abandon()
        time.sleep(pause)
        patience -= max(pause, _LONGEST_PAUSE / 4)  # so that short waits do not go on for long


def _asked_pause(response: Response) -> float | None:
    """The seconds for which a busy server wants to be left alone, if it says."""
    asked = retry_after(response.headers) if response.status in (429, 503) else None
    return None if asked is None else max(asked, 0.1)


def require_success(url: str, response: Response) -> None:
    if not 200 <= response.status < 300:
        kind = NotFoundError if response.status in (404, 410) else SourceError
        reason = http.client.responses.get(response.status, "")
        if pause := _asked_pause(response):
            reason += f"; the server asks to wait {pause:g} s"
        raise kind(f"cannot download {public_url(url)}: HTTP {response.status} {reason}".strip())


class _Transfer:
    """Reads in a thread: socket timeouts cover neither name look-ups nor trickled headers."""

    def __init__(self, url: str, timeout: float, longest: float) -> None:
        self._url = url
        self._timeout = timeout
        self._longest = max(longest, timeout)
        self._started = time.monotonic()
        self._received = 0
        self._items: queue.Queue[Any] = queue.Queue(8)
        self._abandoned = False

    def start(
        self, opener: urllib.request.OpenerDirector, prepared: urllib.request.Request
    ) -> None:
        threading.Thread(target=self._work, args=(opener, prepared), daemon=True).start()

    def failure(self, cause: str) -> SourceError:
        return TransferError(f"cannot download {public_url(self._url)}: {cause}")

    def take(self) -> Any:
        allowed = min(self._timeout + self._received / SLOWEST_BYTES_A_SECOND, self._longest)
        left = self._started + allowed - time.monotonic()
        try:
            if left <= 0:
                raise queue.Empty
            item = self._items.get(timeout=min(left, self._timeout))
        except queue.Empty:
            spent = time.monotonic() - self._started
            raise self.failure(f"timed out after {spent:.0f} s (fetch_timeout)") from None
        if isinstance(item, Exception):
            raise self.failure(_cause(item)) from None
        if isinstance(item, bytes):
            self._received += len(item)
        return item

    def abandon(self) -> None:
        self._abandoned = True
        with contextlib.suppress(queue.Empty):
            while True:
                self._items.get_nowait()  # wakes the thread if it waits for room

    def _work(
        self, opener: urllib.request.OpenerDirector, prepared: urllib.request.Request
    ) -> None:
        try:
            try:
                answer = opener.open(prepared, timeout=self._timeout)
            except urllib.error.HTTPError as refusal:
                answer = refusal
            with answer:
                self._relay(answer, prepared.get_method())
        except Exception as error:  # handed to the reader, which words it
            self._items.put(error)

    def _relay(self, answer: Any, method: str) -> None:
        status = answer.status or 200  # FTP has none
        headers = {key.lower(): value for key, value in answer.headers.items()}
        self._items.put((status, headers))
        size = 0
        while not self._abandoned and (chunk := answer.read1(_CHUNK)):
            size += len(chunk)
            self._items.put(chunk)
        promised = headers.get("content-length", "")
        if promised.isdecimal() and size < int(promised) and method != "HEAD" and status != 304:
            raise OSError(f"the connection closed after {size} of {promised} bytes")
        self._items.put(b"")


def _cause(error: BaseException) -> str:
    if isinstance(error, urllib.error.URLError):
        return _cause(error.reason) if isinstance(error.reason, BaseException) else error.reason
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, TimeoutError):
        return "timed out (fetch_timeout)"
    return str(error) if type(error) is OSError and not error.strerror else describe(error)


def _prepare(
    url: str, method: str, headers: Mapping[str, str], body: bytes | None
) -> urllib.request.Request:
    parts = urlsplit(url)
    sent = {"User-Agent": "localsalt", **headers}
    if parts.scheme != "ftp":
        url = public_url(url)
        if parts.username is not None:
            pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            sent["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    escaped = quote(url, safe="%/:=&?~#+!$,;'@()*[]|")
    return urllib.request.Request(escaped, body, sent, method=method)


class _Redirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(
        self, req: urllib.request.Request, *details: Any
    ) -> urllib.request.Request | None:
        new = super().redirect_request(req, *details)
        if new is not None and urlsplit(new.full_url)[:2] != urlsplit(req.full_url)[:2]:
            new.remove_header("Authorization")  # it was meant for the first server alone
        return new


class _NextAddress(urllib.request.AbstractHTTPHandler):
    """Has a handler's connections race the addresses of a name."""

    def do_open(self, http_class: Any, req: urllib.request.Request, **options: Any) -> Any:
        def connection(*args: Any, **more: Any) -> Any:
            made = http_class(*args, **more)
            made._create_connection = dialling.connect  # the one hook that http.client has
            return made

        return super().do_open(connection, req, **options)


class _Http(_NextAddress, urllib.request.HTTPHandler):
    pass


class _Https(_NextAddress, urllib.request.HTTPSHandler):
    pass


def proxy_url(config: Config) -> str:
    """The URL of `proxy_host`, with any login."""
    address = f"{config['proxy_host']}:{config.get('proxy_port') or 80}"
    if user := config.get("proxy_username"):
        password = quote(str(config.get("proxy_password") or ""), safe="")
        address = f"{quote(str(user), safe='')}:{password}@{address}"
    return f"http://{address}"


class _ConfiguredProxy(urllib.request.ProxyHandler):
    def __init__(self, config: Config) -> None:
        super().__init__(dict.fromkeys(("http", "https", "ftp"), proxy_url(config)))
        self._direct = [str(host).lstrip(".") for host in as_list(config.get("no_proxy"))]

    def proxy_open(self, req: urllib.request.Request, proxy: str, type: str) -> Any:
        host = urlsplit(req.full_url).hostname or ""
        if any(host == name or host.endswith(f".{name}") for name in self._direct):
            return None
        return super().proxy_open(req, proxy, type)


def _tls(verify_ssl: bool, ca_bundle: str | None, cert: Sequence[str]) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=ca_bundle)
    if cert:
        tls.load_cert_chain(cert[0], cert[1] if cert[1:] else None, password="")  # never prompts
    if not verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return tls


def _opener(config: Config, tls: ssl.SSLContext) -> urllib.request.OpenerDirector:
    """Put together by hand, so that nothing can lead it to a file: or data: URL."""
    opener = urllib.request.OpenerDirector()
    for handler in (
        _ConfiguredProxy(config) if config.get("proxy_host") else urllib.request.ProxyHandler(),
        _Http(),
        _Https(context=tls),
        urllib.request.FTPHandler(),
        _Redirects(),
        urllib.request.HTTPDefaultErrorHandler(),
        urllib.request.HTTPErrorProcessor(),
        urllib.request.UnknownHandler(),
    ):
        opener.add_handler(handler)
    return opener
