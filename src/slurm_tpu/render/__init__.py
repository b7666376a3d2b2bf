"""Files made from the config."""
