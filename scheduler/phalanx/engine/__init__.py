"""The queue and the scheduling cycle: events in, decisions out. It does no I/O and reads no clock."""
