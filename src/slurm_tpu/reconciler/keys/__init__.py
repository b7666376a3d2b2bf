"""Delivering the cluster's key to new workers. docs/worker.md has the threat model."""
