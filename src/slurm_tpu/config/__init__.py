"""The config file: its schema, how it is read, and how each field may change."""
