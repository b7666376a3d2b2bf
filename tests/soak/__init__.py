"""A stock cluster under a stream of jobs and faults. `make soak` runs it."""
