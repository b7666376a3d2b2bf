"""What runs on a TPU host. Standard library only."""
