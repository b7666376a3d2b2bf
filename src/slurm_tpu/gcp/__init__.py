"""Google's APIs, behind one interface for slices."""
