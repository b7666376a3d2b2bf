"""`smoke-test`: one real job on one slice, and a report of how each stage went."""
