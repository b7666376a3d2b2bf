"""The pass, and what the commands do with it."""
