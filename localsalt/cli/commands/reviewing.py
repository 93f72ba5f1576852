"""The commands that look at a repository before a merge."""
