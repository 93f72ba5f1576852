"""The arguments of each `localsalt` command. A command imports its work when it runs."""
