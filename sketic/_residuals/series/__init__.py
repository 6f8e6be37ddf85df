"""The test between two series."""
