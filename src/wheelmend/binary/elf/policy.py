"""Whether a library may go into a wheel with given platform tags, by auditwheel's policies."""

import io
from collections.abc import Collection

from auditwheel.elfutils import elf_find_versioned_symbols
from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from wheelmend.binary.elf.dynamic import MalformedElfError, architecture_of, read_file
from wheelmend.binary.elf.host import host_for
from wheelmend.binary.elf.symbols import Version


def objections(data: bytes, label: str, platform: str, supplied: Collection[str]) -> list[str]:
    """Lists what the policy forbids. `supplied` names libraries that the system need not have."""
    library = read_file(io.BytesIO(data), label)
    if library.architecture != architecture_of(platform):
        return []  # No policy is for this tag; fit.objections judges the processor.
    try:
        versions, imported = _imports(ELFFile(io.BytesIO(data)))
    except (ELFError, ConstructError, ValueError, OverflowError, AttributeError) as error:
        raise MalformedElfError(label, f"its sections can't be read ({error})") from None
    host = host_for(platform, library.architecture)
    if not host.tag:
        return []
    external = [name for name in library.needed if name not in supplied]
    problems = [
        f"it needs {name}, which is neither in the wheel nor allowed by {host.tag}"
        for name in external
        if not host.supplies(name)
    ]
    too_new = {each.name for each in versions if each.library in external and host.lacks(each)}
    banned = {symbol for name in external for symbol in host.policy.blacklist.get(name, ())}
    if refused := sorted(too_new | (banned & imported)):
        problems.append(f"it uses {', '.join(refused)}, which {host.tag} does not allow")
    return problems


def _imports(elf: ELFFile) -> tuple[list[Version], set[str]]:
    table = elf.get_section_by_name(".dynsym")
    symbols = table.iter_symbols() if isinstance(table, SymbolTableSection) else ()
    imported = {symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}
    return [Version(*each) for each in elf_find_versioned_symbols(elf)], imported
