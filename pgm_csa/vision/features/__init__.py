"""Feature sets, one in each file."""
