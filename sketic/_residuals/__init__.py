"""Taking out of a variable what other variables, or its own past, explain."""
