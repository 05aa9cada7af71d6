"""`check`: finds the faults of a whole channel, and mends those that need no new wheel."""
