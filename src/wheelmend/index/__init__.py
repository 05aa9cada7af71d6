"""The index: its entries and pages, finding wheels in it, and keeping it true."""
