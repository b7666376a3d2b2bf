"""The planner: a pure function from what was observed to what should be done. Start at `plan`."""
