"""Numbers computed from recordings."""
