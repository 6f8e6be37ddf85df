"""Transformers that make new columns."""
