"""`doctor`: rehearses on the real stores all that a run relies on."""
