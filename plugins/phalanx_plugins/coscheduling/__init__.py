"""Gang scheduling."""
