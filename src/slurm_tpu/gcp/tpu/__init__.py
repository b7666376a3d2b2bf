"""Slices in the Cloud TPU API: a node, and the queued resource that asked for it."""
