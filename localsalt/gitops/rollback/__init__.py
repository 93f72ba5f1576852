"""Puts the host back as it was before a new revision: files, sysctls, services, the firewall."""
