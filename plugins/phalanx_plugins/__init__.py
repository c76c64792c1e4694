"""The built-in plugins. They use the same public API and entry-point group as any other."""
