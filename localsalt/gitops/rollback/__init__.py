"""Puts the host back as it was before a new revision: files, services, the network and more."""
