"""Runs localsalt and its peers in turn on the same work, and says which targets are met."""
