"""Reading, patching and writing ELF files."""
