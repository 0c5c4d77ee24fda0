"""Writing, reading and converting recordings."""
