"""Hosts that do not run localsalt yet: an image to bake, or a machine to reach over SSH."""
