"""Wheels that a test builds, and a package index on loopback that serves them."""

import base64
import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Wheel(NamedTuple):
    name: str
    version: str
    file_name: str
    content: bytes

    @property
    def pin(self):
        digest = hashlib.sha256(self.content).hexdigest()
        return f"{self.name}=={self.version} \\\n    --hash=sha256:{digest}\n"


def wheel(name, version="1.0", files=None, requires=(), tag="py3-none-any"):
    """By default it holds one module, of its name, with a `VERSION`."""
    stem = f"{name.replace('-', '_')}-{version}"
    about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = dict(files or {f"{name}.py": f"VERSION = {version!r}\n"})
    files[f"{stem}.dist-info/METADATA"] = about + "".join(
        f"Requires-Dist: {it}\n" for it in requires
    )
    files[f"{stem}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    files[f"{stem}.dist-info/RECORD"] = "".join(f"{path},,\n" for path in files)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return Wheel(name, version, f"{stem}-{tag}.whl", stream.getvalue())


class Index(ThreadingHTTPServer):
    """`asked` has the path of each request. `before_a_wheel` is called before one is sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/simple"
        self.wheels, self.asked, self.login = {}, [], None
        self.before_a_wheel = lambda: None
        self.line_lasts = None  # how many more bytes of wheels get through; None for all
        self.sent = 0  # bytes of wheels
        self.is_down = False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def offer(self, *wheels):
        """Serve these, and return a requirements file that pins them."""
        self.wheels |= {one.file_name: one for one in wheels}
        return f"--index-url {self.url}\n" + "".join(one.pin for one in wheels)

    @property
    def downloads(self):
        return [path.rpartition("/")[2] for path in self.asked if path.endswith(".whl")]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index, name = self.server, self.path.strip("/").rpartition("/")[2]
        index.asked.append(self.path)
        login = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
        if index.is_down:
            return self.send_error(503)
        if index.login and login != index.login:
            return self.send_error(403)
        if name in index.wheels:
            index.before_a_wheel()
            return self._send_wheel(index.wheels[name].content)
        names = [one.file_name for one in index.wheels.values() if one.name == name]
        links = "".join(f'<a href="/files/{it}">{it}</a>' for it in names)
        return self._send(links.encode(), "text/html") if names else self.send_error(404)

    def _send_wheel(self, content):
        index, size = self.server, len(content)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        self.send_header("Content-Length", str(size - start))
        self.end_headers()
        body = content[start:][: index.line_lasts]
        index.sent += len(body)
        if index.line_lasts is not None:
            index.line_lasts -= len(body)
        self.wfile.write(body)

    def _send(self, content, kind):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def tree_with_a_wheel():
    """The files of a repository whose `shop.version` answers from a committed wheel."""
    till = wheel("till")
    return {
        "localsalt.yaml": "python: requirements.txt",
        "requirements.txt": f"--no-index\n--find-links wheels\n{till.pin}",
        f"wheels/{till.file_name}": till.content,
        "_modules/shop.py": "import till\n\ndef version():\n    return till.VERSION\n",
    }
