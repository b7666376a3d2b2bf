"""The checks of `doctor`. None creates or changes anything, and each copes with the failure of the others."""
