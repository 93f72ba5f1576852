"""Saves the network before a new revision, and puts back what the revision has changed."""
