"""Reading and editing the native code in a wheel.

ELF, Mach-O and PE files are read through one interface:

- `formats.format_of` says which format a file is, and `formats.read_native` what it holds;
- `fit.objections` says why a file may not go into a wheel with a given platform tag.

`elf.patch` and `macho_patch` edit the first two. PE files are only read.
"""
