"""What should be: each state compares, and returns an outcome."""
