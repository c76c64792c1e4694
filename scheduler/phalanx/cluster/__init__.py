"""The cache, its columns and indexes; Snapshot and Transaction."""
