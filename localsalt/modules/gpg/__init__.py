"""OpenPGP public keys and signatures, through gpg."""

from localsalt.modules.gpg import functions

__all__ = ["functions"]
