"""The symbols that GDB gets: none from another build, and names for the functions of stripped code."""
import os
import struct
import tempfile

import gdb

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
ALLOCATED, EXECUTABLE, SYMBOL_TABLE, STRING_TABLE, NO_BITS, GLOBAL_FUNCTION = 2, 4, 2, 3, 8, 0x12


def symbol_file(original: str, functions: list[tuple[int, int]]) -> bytes:
    """A debug file with the original's sections, and a symbol for each function.

    Without those GDB cannot find where a call began."""
    with open(original, "rb") as file:
        header = list(HEADER.unpack(file.read(HEADER.size)))
        file.seek(header[6])
        sections = [list(fields) for fields in SECTION.iter_unpack(file.read(header[12] * SECTION.size))]
        file.seek(sections[header[13]][4])
        strings = bytearray(file.read(sections[header[13]][5]))
    sections = [[0] * 10] + [[name, NO_BITS, flags & 7, address, 0, size, 0, 0, alignment, 0]
                             for name, _, flags, address, _, size, _, _, alignment, _ in sections
                             if flags & ALLOCATED]
    table_name = len(strings)
    strings += b".symtab\0.strtab\0"
    table = bytearray(SYMBOL.size)
    for index, (_, _, flags, address, _, length, *_) in enumerate(sections):
        for start, size in functions if flags & EXECUTABLE else []:
            if address <= start < address + length:
                table += SYMBOL.pack(len(strings), GLOBAL_FUNCTION, 0, index, start, size)
                strings += b"sub_%x\0" % start
    sections.append([table_name, SYMBOL_TABLE, 0, 0, HEADER.size, len(table), len(sections) + 1, 1, 8,
                     SYMBOL.size])
    sections.append([table_name + 8, STRING_TABLE, 0, 0, HEADER.size + len(table), len(strings), 0, 0, 1, 0])
    header[5:7] = 0, HEADER.size + len(table) + len(strings)
    header[10:] = 0, SECTION.size, len(sections), len(sections) - 1
    return HEADER.pack(*header) + table + strings + b"".join(SECTION.pack(*section) for section in sections)


def add_names(objfile: gdb.Objfile, path: str, functions: list[tuple[int, int]]) -> None:
    if not functions or any(other.owner == objfile for other in gdb.objfiles()):
        return
    try:
        contents = symbol_file(path, functions)
    except (struct.error, IndexError):
        return  # It has no section headers.
    # GDB reads the file again if it has changed, so it stays until GDB ends.
    file = tempfile.NamedTemporaryFile(prefix="reverse-names-")
    file.write(contents)
    file.flush()
    _files.append(file)
    objfile.add_separate_debug_file(file.name)


def use_only(libraries: list[tuple[bytes, bytes]]) -> None:
    """Takes each library's name in the process, and the file here with its build id or b"".

    A GDB without XML support opens them by name, whatever they now hold."""
    if all(file and os.path.exists(name) and os.path.samefile(name, file) for name, file in libraries):
        return
    folder = tempfile.TemporaryDirectory(prefix="reverse-libraries-")
    _files.append(folder)
    for name, file in libraries:
        link = os.path.join(os.fsencode(folder.name), os.path.basename(name))
        if file and not os.path.lexists(link):
            os.symlink(file, link)
    gdb.execute(f"set sysroot {folder.name}/none", to_string=True)
    gdb.execute("set solib-search-path " + folder.name, to_string=True)


_files: list[object] = []
