"""Tiny packages in a signed repository that a test host serves to itself."""

import io
import tarfile
import textwrap

from tests.support.host import wait_for

URL = "http://127.0.0.1:8765"
WEB = "/srv/web"
KEYRING = f"{WEB}/key.gpg"


def deb(name, version="1.0", architecture="all", files=None, **fields):
    """The tree of a package. `files` may hold `DEBIAN/postinst` and its kin."""
    control = {"Package": name, "Version": version, "Architecture": architecture}
    control |= {"Maintainer": "Test <test@example.test>", "Description": f"about {name}"}
    control |= {key.title(): value for key, value in fields.items()}
    tree = {f"usr/share/{name}/{architecture}": version, **(files or {})}
    tree["DEBIAN/control"] = "".join(f"{key}: {value}\n" for key, value in control.items())
    if conffiles := [f"/{path}\n" for path in tree if path.startswith("etc/")]:
        tree["DEBIAN/conffiles"] = "".join(conffiles)
    folder = f"{name}_{version.replace(':', '+')}_{architecture}"
    return {f"{folder}/{path}": textwrap.dedent(text) for path, text in tree.items()}


def unpack(host, folder, files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(text.encode())
            member.mode = 0o755 if text.startswith("#!") else 0o644
            archive.addfile(member, io.BytesIO(text.encode()))
    host.run("sh", "-ec", 'mkdir -p "$0"; tar -xmC "$0"', folder, stdin=buffer.getvalue())


def serve(host):
    """Make a signing key, and serve `WEB` at `URL`. Returns the key's fingerprint."""
    listing = host.sh(f"""
        mkdir -p {WEB}
        gpg -q --batch --passphrase '' --quick-gen-key repo@example.test ed25519 sign never
        gpg --export >{KEYRING}
        gpg --export --armor >{WEB}/key.asc
        systemd-run -q --unit web /usr/bin/python3 -m http.server -b 127.0.0.1 -d {WEB} 8765
        gpg --list-keys --with-colons
    """)
    wait_for(lambda: host.run("curl", "-sf", URL, check=False).status == 0)
    return next(line.split(":")[9] for line in listing.splitlines() if line.startswith("fpr"))


def publish(host, suite, packages, release=""):
    """Add packages to a suite, whose one component is `main`."""
    unpack(host, f"/tmp/{suite}", {path: text for tree in packages for path, text in tree.items()})
    host.sh(f"""
        cd {WEB}
        mkdir -p pool/{suite}
        for tree in /tmp/{suite}/*; do
            dpkg-deb -Znone -b "$tree" "pool/{suite}/${{tree##*/}}.deb" >/dev/null
        done
        rm -r /tmp/{suite}
        for arch in $(dpkg --print-architecture) i386; do
            mkdir -p dists/{suite}/main/binary-$arch
            apt-ftparchive -a $arch packages pool/{suite} >dists/{suite}/main/binary-$arch/Packages
        done
        cd dists/{suite}
        # Dated past the last one, or the server would call it unmodified within the same second.
        last=$(stat -c %Y InRelease 2>/dev/null || date +%s)
        rm -f InRelease
        (printf '{release}'; apt-ftparchive -o APT::FTPArchive::Release::Suite={suite} release .) \\
            | gpg --clearsign >../InRelease
        mv ../InRelease .
        touch -d @$((last + 100)) InRelease
    """)


def spy_on(host, *programs):
    """Log each call of these programs. Returns a function that reads the log and empties it."""
    for program in programs:
        script = (
            f'#!/bin/sh\nset -f\necho {program} $* >>/tmp/calls\nexec /usr/bin/{program} "$@"\n'
        )
        unpack(host, "/usr/local/bin", {program: script})
    return lambda: host.sh("touch /tmp/calls; cat /tmp/calls; rm /tmp/calls").splitlines()
