"""The part of Compute Engine v1 that TPUs need."""
