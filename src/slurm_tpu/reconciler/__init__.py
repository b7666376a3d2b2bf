"""Observe, plan and act, and the loop that repeats them for the hooks, `sync` and the admin's commands."""
