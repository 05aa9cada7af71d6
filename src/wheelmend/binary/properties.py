"""A binary's headers as text, under the names that each format's own tools give them."""

from wheelmend.binary.elf.dynamic import Dynamic, read_ranges
from wheelmend.binary.formats import format_of, read_native
from wheelmend.binary.native import Format, Image, Native, Read
from wheelmend.binary.platforms import dotted

LISTS_OF_LIBRARIES = ("NEEDED", "imports", "weak imports", "delay imports")
"""The properties whose value is a list of names, apart by spaces."""
_START = 1 << 16
_STACKS = {True: "executable", False: "not executable", None: None}

Properties = dict[str, str | None]


def properties_of(read: Read, size: int, label: str) -> Properties:
    """The properties of a binary that `diff` compares.

    Empty for any other file. Raises MalformedBinaryError for a damaged binary.
    """
    file_format = format_of(read(0, min(size, _START)))
    if file_format == Format.ELF:
        return {"format": file_format, **_of_elf(read_ranges(read, size, label))}
    native = read_native(file_format, read, size, label) if file_format else None
    return {"format": file_format, **_of_images(native)} if native else {}


def _of_elf(dynamic: Dynamic) -> Properties:
    return {
        "architecture": dynamic.architecture,
        "SONAME": dynamic.soname,
        "NEEDED": " ".join(dynamic.needed) or None,
        "RPATH": dynamic.rpath,
        "RUNPATH": dynamic.runpath,
        "stack": _STACKS[dynamic.executable_stack],
    }


def _of_images(native: Native) -> Properties:
    """Where the processors of a universal file differ in a property, each is named."""
    images = sorted(native.images, key=lambda image: image.processor)
    by_processor = {image.processor: _of_image(image, native.format) for image in images}
    merged: Properties = {"architecture": " ".join(by_processor)}
    for what in by_processor[images[0].processor]:
        values = {processor: each[what] for processor, each in by_processor.items()}
        if len(set(values.values())) == 1:
            merged[what] = values[images[0].processor] or None
        else:
            merged[what] = "; ".join(f"{name}: {each or '(none)'}" for name, each in values.items())
    return merged


def _of_image(image: Image, file_format: Format) -> dict[str, str]:
    oldest = image.oldest_system
    return {
        "install name": image.own_name or "",
        "imports": " ".join(image.needed),
        "delay imports" if file_format == Format.PE else "weak imports": " ".join(image.optional),
        "LC_RPATH": " ".join(image.search_path),
        "minimum system": f"{image.system} {dotted(oldest)}" if oldest else "",
    }
