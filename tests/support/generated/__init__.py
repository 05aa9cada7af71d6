"""Generated sites, and sequences of commands on them. docs/development.md has the method."""
