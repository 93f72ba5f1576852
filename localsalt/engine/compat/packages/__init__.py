"""The packages that `python:` in localsalt.yaml names. Only a tree that has some imports this."""
