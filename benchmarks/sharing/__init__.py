"""A day of mixed jobs under one chip quota: sizes that share it, beside the best fixed split."""
