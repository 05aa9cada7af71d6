"""Where files lie: the store interface, buckets, folders, and anonymous HTTP."""
