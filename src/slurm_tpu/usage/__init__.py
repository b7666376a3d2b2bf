"""Chip-hours: recording them in each reconcile, and adding them up."""
