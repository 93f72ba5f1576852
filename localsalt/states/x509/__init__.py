"""Private keys, signing requests, certificates and revocation lists, signed on this host.

An argument that stands for one of these takes a file's absolute path, PEM text, hex or base64.
Each state takes the arguments of `file.managed` for the file's owner, mode, folder and backup.
"""

from localsalt.states.x509 import certificates, keys, pem, revocation, signing_requests

__all__ = ["certificates", "keys", "pem", "revocation", "signing_requests"]
