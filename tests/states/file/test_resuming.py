"""Downloads over a bad line: drops, dead addresses and busy servers."""

import contextlib
import hashlib
import os
import shutil
import socket
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from localsalt.core.errors import SourceError
from localsalt.host import files, traffic, write_behind, wrong_downloads
from localsalt.host.agent_pipe import JOB_VARIABLE
from localsalt.host.kept_parts import KeptPart, kept_part
from localsalt.host.resuming import Part
from localsalt.host.wrong_downloads import WrongDownload
from localsalt.modules._sources import source_text
from tests.states.file.test_downloads import no_proxy_from_outside, web  # noqa: F401
from tests.support.gitservers import LOOPBACK

OLD, NEW = ("".join(f"{word} {n:05}\n" for n in range(9000)) for word in ("old", "new"))
THIRD = len(OLD) // 3
LONG_AGO = "Tue, 01 Jan 2019 00:00:00 GMT"


class Flaky:
    """A page. Each answer ends after the next of `cuts` bytes; for None, the server is busy."""

    def __init__(self, server):
        self.body, self.cuts, self.starts = OLD, [], []
        self.names_version, self.obeys = "ETag", {"Range", "If-Range", "If"}
        self.changes = False  # after the first answer
        self.url = server.url("big")
        server.pages["/big"] = self

    def __call__(self, request):
        cut = self.cuts.pop(0) if self.cuts else len(OLD)
        if cut is None:
            return request.answer(502)
        version = {"ETag": f'"{self.body[:3]}"', "Last-Modified": LONG_AGO}.get(self.names_version)
        headers = {self.names_version: version} if version else {}
        condition = request.headers["If-None-Match"] or request.headers["If-Modified-Since"]
        if condition and condition == version and "If" in self.obeys:
            return request.answer(304)
        start = int((request.headers["Range"] or "bytes=0-")[6:-1]) * ("Range" in self.obeys)
        if "If-Range" in self.obeys and request.headers.get("If-Range", version) != version:
            start = 0
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(OLD) - 1}/{len(OLD)}"
        self.starts.append(start)
        rest = self.body[start:].encode()
        self.body = NEW if self.changes else self.body
        return request.answer(206 if start else 200, rest[:cut], len(rest), **headers)


@pytest.fixture
def page(web):  # noqa: F811
    return Flaky(web)


def get(site, page, verified_as=None):
    checksum = verified_as and hashlib.sha256(verified_as.encode()).hexdigest()
    return source_text(site.context(), page.url, source_hash=checksum, skip_verify=not checksum)


def leftovers(site):
    return sorted(site.top.glob("root/var/cache/localsalt/partial/*"))


@pytest.mark.parametrize("names_version", ["ETag", "Last-Modified", None])
def test_each_drop_is_resumed(site, page, names_version):
    page.cuts, page.names_version = [THIRD, THIRD], names_version
    assert get(site, page, None if names_version else OLD) == OLD
    assert page.starts == [0, THIRD, 2 * THIRD]
    assert leftovers(site) == []
    assert len(OLD) <= traffic.used_this_month(site.context().config) < 1.2 * len(OLD)


@pytest.mark.parametrize("checksum", [None, OLD], ids=["unverified", "verified"])
def test_a_later_run_goes_on_from_the_kept_part(site, page, checksum):
    page.cuts = [THIRD, None]
    with pytest.raises(SourceError, match="HTTP 502"):
        get(site, page, checksum)
    assert get(site, page, checksum) == OLD
    assert (page.starts, leftovers(site)) == ([0, THIRD], [])


@pytest.mark.parametrize("obeys", [{"Range", "If-Range"}, {"Range"}, set()])
@pytest.mark.parametrize("checksum", [None, NEW], ids=["unverified", "verified"])
def test_two_versions_are_never_joined(site, page, obeys, checksum):
    page.cuts, page.changes, page.obeys = [THIRD], True, obeys
    assert get(site, page, checksum) == NEW


@pytest.mark.parametrize(("cuts", "readings"), [([], 0), ([THIRD, THIRD], 0), ([THIRD, None], 1)])
def test_a_part_is_read_back_only_if_an_earlier_run_began_it(
    site, page, monkeypatch, cuts, readings
):
    def counted(part):
        read.append(part)
        yield from Part.chunks(part)

    read, page.cuts = [], list(cuts)
    monkeypatch.setattr(KeptPart, "chunks", counted)
    with contextlib.suppress(SourceError):
        get(site, page, OLD)
    assert (get(site, page, OLD), len(read)) == (OLD, readings)


def test_a_file_that_is_written_out_in_steps_is_whole(site, page, monkeypatch):
    monkeypatch.setattr(write_behind, "STEP", 1000)
    page.cuts = [THIRD, THIRD]
    lines = get(site, page, OLD).encode().splitlines(keepends=True)
    files.write(str(site.work / "copy"), lines)
    assert (site.work / "copy").read_text() == OLD


def test_nothing_is_joined_or_kept_if_the_version_is_unknown(site, page):
    page.cuts, page.names_version = [THIRD], None
    with pytest.raises(SourceError, match="the connection closed"):
        get(site, page)
    assert (page.starts, leftovers(site)) == ([0], [])


def test_a_server_that_ignores_ranges_is_not_asked_for_ever(site, page):
    page.cuts, page.obeys = [THIRD] * 9, set()
    with pytest.raises(SourceError, match="the connection closed"):
        get(site, page)
    assert page.starts == [0, 0]


def test_a_server_that_brings_no_more_is_given_up(site, page):
    site.configure(localsalt={"fetch_timeout": 1.4})
    page.cuts = [THIRD] + [0] * 9
    with pytest.raises(SourceError, match="cannot download"):
        get(site, page)
    assert len(page.starts) < 5


def carrier(status, status_for_a_range):
    def page(request):
        request.answer(status_for_a_range if request.headers["Range"] else status, b"top up")

    return page


@pytest.mark.parametrize("statuses", [(200, 200), (200, 416), (404, 404)])
def test_a_carriers_page_does_not_cost_the_part(site, web, page, statuses):  # noqa: F811
    page.cuts = [THIRD, None]
    with pytest.raises(SourceError, match="HTTP 502"):
        get(site, page, OLD)
    web.pages["/big"] = carrier(*statuses)
    with pytest.raises(SourceError, match=r"a carrier's own page|HTTP 404"):
        get(site, page, OLD)
    web.pages["/big"] = page
    assert get(site, page, OLD) == OLD
    assert page.starts == [0, THIRD]


@pytest.mark.parametrize("status_for_a_range", [200, 416])
def test_a_short_file_with_the_checksum_replaces_the_part(site, web, page, status_for_a_range):  # noqa: F811
    page.cuts = [THIRD, None]
    with pytest.raises(SourceError, match="HTTP 502"):
        get(site, page, "top up")
    web.pages["/big"] = carrier(200, status_for_a_range)
    assert (get(site, page, "top up"), leftovers(site)) == ("top up", [])


@pytest.fixture
def downloads_after(site, page, monkeypatch):
    """Lets some hours pass, and asks for a file with the wrong checksum. Counts its downloads."""
    clock, counted = [time.time()], []
    monkeypatch.setattr(wrong_downloads, "time", SimpleNamespace(time=lambda: clock[0]))
    monkeypatch.setattr(traffic, "count", lambda run_dir, size: counted.append(size))

    def ask(hours):
        clock[0] += hours * 3600
        counted.clear()
        with pytest.raises(SourceError, match=hashlib.sha256(OLD.encode()).hexdigest()):
            get(site, page, NEW)
        return sum(counted) // len(OLD)

    return ask


@pytest.mark.parametrize("names_version", ["ETag", "Last-Modified"])
def test_a_file_with_the_wrong_checksum_is_only_asked_about(page, downloads_after, names_version):
    page.names_version = names_version
    hours = [0, 0, 0.5, 0.6, 2, 24 * 29, 24]
    assert [downloads_after(it) for it in hours] == [1, 0, 0, 1, 0, 0, 1]
    assert len(page.starts) == 3


def test_a_server_that_ignores_conditions_is_hung_up_on(page, downloads_after):
    page.obeys = set()
    assert [downloads_after(0), downloads_after(0)] == [1, 0]


@pytest.mark.parametrize("mended", ["file", "source_hash"])
def test_a_mend_is_taken_at_once(site, page, downloads_after, monkeypatch, mended):
    monkeypatch.setenv(JOB_VARIABLE, "1")
    downloads_after(0)
    page.body = NEW if mended == "file" else OLD
    assert get(site, page, page.body) == page.body
    assert list(site.top.glob("root/var/cache/localsalt/wrong-downloads/*")) == []


def test_only_the_agent_backs_off_if_no_version_is_named(page, downloads_after, monkeypatch):
    page.names_version = None
    assert [downloads_after(0), downloads_after(0)] == [1, 1]
    monkeypatch.setenv(JOB_VARIABLE, "1")
    assert [downloads_after(it) for it in (0, 1.9, 0.2, 3.9, 0.2, -100)] == [0, 0, 1, 0, 1, 1]
    assert len(page.starts) == 5


def test_a_stored_mismatch_opens_whole_and_a_damaged_one_is_passed_over(site, monkeypatch):
    config = site.context().config
    shutil.copytree(Path(__file__).parents[2] / "gitops/stored/wrong-download-1", config.cache_dir)
    monkeypatch.setenv(JOB_VARIABLE, "1")
    monkeypatch.setattr(wrong_downloads, "time", SimpleNamespace(time=lambda: 1000))
    wrong = WrongDownload(config, "https://downloads.example/app.tar", "a" * 64)
    assert wrong.reason_to_skip(True).startswith("it has another checksum (the agent waits")
    (note,) = Path(config.cache_dir).glob("wrong-downloads/*")
    note.write_text(note.read_text().replace('"times": 1', '"times": "one"'))
    assert wrong.reason_to_skip(True) is None


def test_http_query_resumes_too(site, page):
    page.cuts = [THIRD]
    answer = site.function("http.query", page.url, status=True, text=True)
    assert (answer["status"], answer["text"], page.starts) == (200, OLD, [0, THIRD])


def test_leftovers_are_bounded(site):
    config = site.context().config

    def leave(name):
        with kept_part(config, f"http://{LOOPBACK}/{name}", "checksum") as part:
            part.append(b"some")

    for number in range(12):
        leave(number)
    assert len(leftovers(site)) == 2 * 8
    for path in leftovers(site):
        os.utime(path, (0, time.time() - 8 * 24 * 3600))
    leave("new")
    assert len(leftovers(site)) == 2


def test_two_downloads_of_one_url_do_not_share_a_part(site):
    config, url = site.context().config, f"http://{LOOPBACK}/a"
    with kept_part(config, url) as one, kept_part(config, url) as two:
        one.append(b"one")
        two.append(b"two")
        assert [b"".join(part.chunks()) for part in (one, two)] == [b"one", b"two"]


def test_a_short_retry_after_is_obeyed_and_a_long_one_is_named(site, web):  # noqa: F811
    asked = []

    def busy_once(request):
        asked.append(time.monotonic())
        request.answer(200, b"ok") if asked[1:] else request.answer(429, **{"Retry-After": "1"})

    web.pages["/busy"] = busy_once
    web.pages["/closed"] = lambda request: request.answer(503, **{"Retry-After": "3600"})
    assert source_text(site.context(), web.url("busy"), skip_verify=True) == "ok"
    assert asked[1] - asked[0] >= 1
    with pytest.raises(SourceError, match=r"HTTP 503 .* asks to wait 3600 s"):
        source_text(site.context(), web.url("closed"), skip_verify=True)
    assert len(web.log) == 3


def test_a_dead_address_gives_way_to_the_next(site, web, page, monkeypatch):  # noqa: F811
    with contextlib.ExitStack() as stack:
        deaf = stack.enter_context(socket.create_server((LOOPBACK, 0), backlog=0))
        # Its queue is now full, so it drops what else comes.
        stack.enter_context(socket.create_connection(deaf.getsockname()))
        refusing = stack.enter_context(socket.socket())
        refusing.bind((LOOPBACK, 0))
        places = [deaf.getsockname(), refusing.getsockname(), (LOOPBACK, web.port)]
        found = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", place) for place in places]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **more: found)
        assert get(site, page) == OLD
