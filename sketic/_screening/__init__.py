"""ETIC for thousands of columns at once, on small tables of their ranks."""
