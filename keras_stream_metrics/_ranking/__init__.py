"""Ranks one batch, once, and settles ties, exclusion and padding."""
