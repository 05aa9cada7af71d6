"""Whether a release installs, and is as complete as the one before: for `check` and the gate."""
