"""The public estimators and functions, each a thin layer over one method."""
