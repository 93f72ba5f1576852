"""Requests to web servers."""

from __future__ import annotations

import re
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from localsalt.core.context import Context
from localsalt.core.data import as_list, as_mapping
from localsalt.core.errors import SourceError, UsageError
from localsalt.core.registry import function
from localsalt.core.traits import Stub
from localsalt.host import files

T = TypeVar("T")
_LARGEST_BODY = 100 << 20
REFUSES = {
    **dict.fromkeys(
        ("cookies", "cookie_jar", "cookie_format", "persist_session", "session_cookie_jar"),
        "no cookies are kept; send a Cookie header",
    ),
    **dict.fromkeys(
        ("stream", "handle", "streaming_callback", "header_callback"), "the answer is read whole"
    ),
    **dict.fromkeys(
        ("data_render", "data_renderer", "header_render", "header_renderer", "template_dict"),
        "render it in the SLS file, and give `data` or `header_dict`",
    ),
    **dict.fromkeys(("opts", "node"), "the host's own settings apply"),
    "port": "put it in the URL",
}


class Request(NamedTuple):
    """What is sent, and how.

    Arguments:
        method: The HTTP method.
        params: The query of the URL, as a mapping or as text.
        data: The body, as text. A mapping is sent as a form.
        data_file: The path of a file that holds the body.
        header_dict: A mapping of headers.
        header_list: A list of headers, each `Name: value`.
        header_file: The path of a file with such a header on each line.
        username: The user name for basic authentication.
        password: The password for basic authentication.
        auth: A list of the user name and the password, in place of those two.
        agent: The value of the header `User-Agent`.
        formdata: Send the body as one field of a multipart form.
        formdata_fieldname: The name of that field.
        formdata_filename: The file name that the field states.
        verify_ssl: Check the server's certificate. By default it is checked, unless the option
            `verify_ssl` is False.
        ca_bundle: The path of the certificates of the authorities to trust.
        cert: The path of a client certificate, or a list of that and the path of its key.
        timeout: The seconds to wait for the server. By default it is the option
            `http_request_timeout`, or else `fetch_timeout`.
        backend: Passed over: `tornado`, `requests` and `urllib2` all get the same client.
        hide_fields: The names of those `params` whose values are masked in output.
        test_url: The URL that a dry run asks. Without it, a dry run sends nothing.
    """

    method: str = "GET"
    params: Any = None
    data: Any = None
    data_file: str | None = None
    header_dict: Any = None
    header_list: Any = None
    header_file: str | None = None
    username: str | None = None
    password: str | None = None
    auth: Any = None
    agent: str | None = None
    formdata: bool = False
    formdata_fieldname: str | None = None
    formdata_filename: str | None = None
    verify_ssl: bool | None = None
    ca_bundle: str | None = None
    cert: Any = None
    timeout: float | None = None
    backend: str | None = None
    hide_fields: Any = None
    test_url: str | None = None


class Reading(NamedTuple):
    """What is made of the answer.

    Arguments:
        decode: Parse the body, which must then be valid.
        decode_type: The format for `decode`: `json`, `xml`, `yaml`, `plain`, or `auto` to go by the
            content type.
        decode_body: Read the body as text, and not as bytes.
        headers: Add the headers to the function's answer. A state does not show them.
        raise_error: Take a status outside 200 to 299 as an error, whose body is not matched, parsed
            or saved.
        text_out: A file in which to save the body.
        headers_out: A file in which to save the headers.
        decode_out: With `decode`, a file in which to save the body.
    """

    decode: bool = False
    decode_type: str = "auto"
    decode_body: bool = True
    headers: bool = False
    raise_error: bool = True
    text_out: str | None = None
    headers_out: str | None = None
    decode_out: str | None = None


# By the type's name in an error, a review tells a key missing here from one missing in the pillar.
_STUB = Stub(OrderedDict(body="", status=0), OrderedDict(body="1", status=200))


@function(refuses=REFUSES, stub=_STUB, lenient=True, harmless=True)
def query(
    ctx: Context,
    url: str,
    *,
    status: bool = False,
    text: bool = False,
    test: bool = False,
    request: Request,
    reading: Reading,
) -> dict[str, Any]:
    """Send a request. The answer has `body`, and `status`, `headers` and `text` if asked for.

    `decode` adds `dict`, from JSON, YAML or XML. A failure gives `error` instead of raising, as
    does an error status unless `raise_error` is False. A mapping in `data` is sent as a form.
    `timeout` is in seconds, by default `http_request_timeout` or else `fetch_timeout`. The values
    of the `params` named in `hide_fields` are masked in output. With `test`, only `test_url` is
    asked. `cert` is a client certificate's file, or a list of that and its key's. Every `backend`
    is served by the same client.
    """
    import http.client

    if test and not request.test_url:
        return {}
    answer: dict[str, Any] = {"test": True} if test else {}
    try:
        code, headers, content = _exchange(ctx, request.test_url or "" if test else url, request)
    except SourceError as error:
        return answer | ({"status": 0} if status else {}) | {"error": str(error)}
    body = _as_text(content, headers) if reading.decode_body else content
    answer["body"] = body
    if reading.raise_error and not 200 <= code < 300:
        reason = http.client.responses.get(code, "Unknown")
        return answer | {"status": code, "error": f"HTTP {code}: {reason}"}
    listed = "".join(f"{key}: {value}\n" for key, value in headers.items())
    outputs = {reading.text_out: content, reading.headers_out: listed.encode()}
    for path, saved in (
        outputs | ({reading.decode_out: content} if reading.decode else {})
    ).items():
        if path:
            files.write(path, saved)
    answer |= {"status": code} if status else {}
    answer |= {"headers": headers} if reading.headers else {}
    answer |= _decoded(_as_text(content, headers), headers, reading) if reading.decode else {}
    return answer | ({"text": body} if text else {})


def _exchange(ctx: Context, url: str, request: Request) -> tuple[int, dict[str, str], bytes]:
    from localsalt.host import downloads, resuming

    if not url.lower().startswith(("http://", "https://")):
        raise UsageError(f"{url!r} is not an http or https URL")
    if request.backend not in (None, "tornado", "requests", "urllib2"):
        raise UsageError(f"there is no backend {request.backend!r}")
    body, content_type = _body(request)
    verify = (
        ctx.config.get("verify_ssl", True) if request.verify_ssl is None else request.verify_ssl
    )
    largest = int(ctx.config.get("http_max_body") or _LARGEST_BODY)
    too_long = SourceError(f"the answer is longer than {largest} bytes (http_max_body)")
    content = bytearray()
    method = request.method.upper()
    sent = ({"Content-Type": content_type} if content_type else {}) | _headers(ctx, request)
    ask: Callable[..., AbstractContextManager[downloads.Response]] = downloads.request
    if method == "GET" and body is None and "range" not in map(str.lower, sent):
        ask = partial(resuming.download, part=resuming.PartInMemory(largest, too_long))
    with ask(
        ctx.config,
        _with_params(ctx, url, request),
        method=method,
        headers=sent,
        body=body,
        verify_ssl=verify,
        ca_bundle=request.ca_bundle or ctx.config.get("ca_bundle") or None,
        cert=as_list(request.cert),
        timeout=seconds("timeout", request.timeout or ctx.config.get("http_request_timeout") or 0),
    ) as response:
        for chunk in response.chunks:
            content += chunk
            if len(content) > largest:
                raise too_long
    headers = {key.title(): value for key, value in response.headers.items()}
    return response.status, headers, _inflated(bytes(content), headers, largest)


def _inflated(content: bytes, headers: dict[str, str], largest: int) -> bytes:
    import zlib

    if headers.get("Content-Encoding") not in ("gzip", "deflate"):
        return content
    try:
        content = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(content, largest + 1)
    except zlib.error as error:
        raise SourceError(f"the answer cannot be decompressed: {error}") from None
    if len(content) > largest:
        raise SourceError(f"the answer is longer than {largest} bytes (http_max_body)")
    return content


def _with_params(ctx: Context, url: str, request: Request) -> str:
    from urllib.parse import parse_qsl, urlencode, urlsplit

    parts, params = urlsplit(url), request.params or ""
    added = params if isinstance(params, str) else urlencode(as_mapping(params), doseq=True)
    joined = "&".join(filter(None, (parts.query, added)))
    for key, value in parse_qsl(joined):
        if key in as_list(request.hide_fields):
            ctx.secrets.add(value)
    return parts._replace(query=joined).geturl()


def _read(path: str) -> bytes:
    return b"".join(files.read_chunks(path))


def _body(request: Request) -> tuple[bytes | None, str | None]:
    import os
    from urllib.parse import urlencode

    data = _read(request.data_file) if request.data_file else request.data
    if isinstance(data, dict):
        data = urlencode(data, doseq=True)
    elif isinstance(data, list):
        raise UsageError("`data` is text or a mapping; for JSON, give the text")
    body = data if data is None or isinstance(data, bytes) else str(data).encode()
    if not request.formdata:
        return body, None
    if not request.formdata_fieldname:
        raise UsageError("formdata needs formdata_fieldname")
    boundary = os.urandom(16).hex()
    names = {"name": request.formdata_fieldname, "filename": request.formdata_filename}
    named = "; ".join(f'{key}="{value}"' for key, value in names.items() if value)
    head = f"--{boundary}\r\nContent-Disposition: form-data; {named}\r\n\r\n"
    whole = head.encode() + (body or b"") + f"\r\n--{boundary}--\r\n".encode()
    return whole, f"multipart/form-data; boundary={boundary}"


def _headers(ctx: Context, request: Request) -> dict[str, str]:
    import base64

    headers = {str(key): str(value) for key, value in as_mapping(request.header_dict).items()}
    lines = [*map(str, as_list(request.header_list))]
    if request.header_file:
        lines += _read(request.header_file).decode(errors="replace").splitlines()
    for line in filter(str.strip, lines):
        key, colon, value = line.partition(":")
        if not colon:
            raise UsageError("a header is written as `Name: value`")
        headers[key.strip()] = value.strip()
    if request.agent:
        headers["User-Agent"] = request.agent
    login = as_list(request.auth) or [request.username, request.password or ""]
    if login[0]:
        ctx.secrets.add(str(login[-1]))
        pair = ":".join(map(str, login)).encode()
        headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
    return headers


def _as_text(content: bytes, headers: dict[str, str]) -> str:
    named = re.search(r"charset=\"?([\w-]+)", headers.get("Content-Type", ""))
    try:
        return content.decode(named[1] if named else "utf-8", "replace")
    except LookupError:
        return content.decode(errors="replace")


def _decoded(text: str, headers: dict[str, str], reading: Reading) -> dict[str, Any]:
    import json
    from xml.etree import ElementTree

    from localsalt.core import saltyaml

    parsers: dict[str, Callable[[str], Any]] = {
        "xml": lambda text: [_element(child) for child in ElementTree.fromstring(text)],
        "json": json.loads,
        "yaml": lambda text: saltyaml.load(text, "the answer"),
    }
    kind = reading.decode_type
    if kind == "auto":
        kind = next((one for one in parsers if one in headers.get("Content-Type", "json")), "plain")
    if kind == "plain":
        return {"text": text}
    if kind not in parsers:
        raise UsageError(f"decode_type is auto, json, xml, yaml or plain, not {kind!r}")
    try:
        return {"dict": parsers[kind](text)}
    except (ValueError, SyntaxError) as error:
        raise SourceError(f"the answer is not {kind}: {error}") from None


def _element(element: Any) -> dict[str, Any]:
    def tag(node: Any) -> str:
        return str(node.tag).rpartition("}")[2]

    if not len(element):
        return {tag(element): element.text}
    grouped: dict[str, list[Any]] = {}
    for child in element:
        grouped.setdefault(tag(child), []).append(_element(child) if len(child) else child.text)
    return {name: values[0] if len(values) == 1 else values for name, values in grouped.items()}


def seconds(argument: str, value: Any) -> float:
    if not re.fullmatch(r"\d+(\.\d*)?", str(value)):
        raise UsageError(f"{argument} is a number of seconds, not {value!r}")
    return float(value)


def repeated(
    ctx: Context,
    ask: Callable[[Request], T],
    good: Callable[[T], bool],
    request: Request,
    wait_for: Any,
    interval: Any,
) -> T:
    """Ask until the answer is good or the time is up; one request cannot outlast that by much."""
    deadline = time.monotonic() + seconds("wait_for", wait_for)
    pause = seconds("request_interval", interval)
    longest = seconds("timeout", request.timeout or ctx.config.settings.fetch_timeout)
    while True:
        answer = ask(request._replace(timeout=min(longest, max(deadline - time.monotonic(), 1))))
        left = deadline - time.monotonic()
        if good(answer) or left <= 0 or ctx.run.stop_requested:
            return answer
        time.sleep(min(pause, left))


@function(refuses=REFUSES, lenient=True, harmless=True)
def wait_for_successful_query(
    ctx: Context,
    url: str,
    wait_for: float = 300,
    *,
    request_interval: float = 0.2,
    status: bool = False,
    text: bool = False,
    request: Request,
    reading: Reading,
) -> dict[str, Any]:
    """Repeat `http.query` until it gives no error, for at most `wait_for` seconds."""

    def ask(request: Request) -> dict[str, Any]:
        return query(ctx, url, status=status, text=text, request=request, reading=reading)

    return repeated(ctx, ask, lambda got: "error" not in got, request, wait_for, request_interval)
