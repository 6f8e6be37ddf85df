"""The numerical core: clean arrays in, numbers out, and no estimators."""
