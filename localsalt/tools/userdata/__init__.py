"""`localsalt user-data`: cloud-init that installs localsalt and enrolls a new machine."""
