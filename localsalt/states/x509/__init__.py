"""Private keys, signing requests, certificates and revocation lists, signed on this host.

An argument that stands for one of these takes a file's absolute path, PEM text, hex or base64.

If the host's clock is before 2024, or outside the dates of `signing_cert`, a state that would have
to sign fails and leaves its file. If the clock is before the start of the file's certificate, the
state warns and keeps it, and fails if it would have to change. Once `timedatectl` says that the
clock is synchronised, such a certificate is replaced.

Arguments:
    name: The path of the file.
    mode: The mode of the file. Without it, a file that holds a private key is closed to others.
    selinux: A mapping of any of `seuser`, `serole`, `setype` and `serange` to that part of the
        file's SELinux label.
    create: With False, a file that does not exist is not made.
    ...: Refused, apart from a few of Salt's older arguments.
"""

from localsalt.states.x509 import certificates, keys, pem, revocation, signing_requests

__all__ = ["certificates", "keys", "pem", "revocation", "signing_requests"]
