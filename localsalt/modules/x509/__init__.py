"""Private keys, signing requests, certificates and revocation lists, signed on this host.

Wherever a function takes one of these, it takes a file's absolute path, PEM text, hex or base64.
A binary encoding is returned as base64, or as bytes with `raw`.
"""

from localsalt.modules.x509 import certificates, describing, keys, pem, revocation, signing_requests

__all__ = ["certificates", "describing", "keys", "pem", "revocation", "signing_requests"]
