"""The test of mutual independence among several variables."""
