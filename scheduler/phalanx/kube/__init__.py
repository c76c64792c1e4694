"""Everything that talks to an API server or an extender."""
