"""What pip and uv do with a page: which files run where, and which of them they take."""
