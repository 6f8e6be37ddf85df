"""The independence tests."""
