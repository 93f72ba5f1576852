"""The only door to the machine: commands, files, locks, downloads."""
