"""Null distributions: from a statistic to a z-score and a p-value."""
