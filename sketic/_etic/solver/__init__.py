"""Entropic transport: its problems, two ways to solve them, and one ladder."""
