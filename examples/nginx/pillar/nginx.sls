#!yaml|gpg
nginx:
  # Replace this with a block (`token: |`) from: printf TOKEN | gpg --armor --encrypt -r KEY
  token: change-me
