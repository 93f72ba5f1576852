"""The commands that start a repository and enroll a host."""
