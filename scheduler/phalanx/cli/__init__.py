"""The `phalanx` command, one file a subcommand. Each imports what is slow inside its function."""
