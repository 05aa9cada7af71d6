"""The two-phase transaction: it stages, commits and undoes any list of changes."""
