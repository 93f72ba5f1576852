"""Encrypted values: OpenPGP and age."""
