"""Runs localsalt and Salt in turn on the same work, and says which targets are met."""
