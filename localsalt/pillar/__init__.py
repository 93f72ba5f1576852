"""The host's pillar: its sources, merging and decryption."""
