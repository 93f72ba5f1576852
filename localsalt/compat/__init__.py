"""What users' own Python expects from Salt: the dunders and a few `salt.*` imports."""
