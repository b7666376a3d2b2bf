"""`plan` and `apply`."""
