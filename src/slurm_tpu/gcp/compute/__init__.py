"""Slices in Compute Engine: one VM, or a bulk instance group with its template and policy."""
