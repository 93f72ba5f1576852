"""Certificates from an ACME authority, such as Let's Encrypt, through certbot."""

from localsalt.modules.acme import functions

__all__ = ["functions"]
