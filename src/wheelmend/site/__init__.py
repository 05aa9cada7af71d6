"""A site as data: its stores, its channels, and where their pages and wheels lie."""
