"""The types that every layer shares. Nothing here reads a clock, a file or the network."""
