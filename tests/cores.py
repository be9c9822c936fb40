"""Reading and writing cores, without the product's help."""
import struct
import subprocess
from collections import namedtuple

PT_LOAD, PT_NOTE, NT_PRSTATUS = 1, 4, 1
# The types of our own notes, as in docs/reference/dump-format.md.
SUMMARY, THREAD, CHUNK, CODE = 0x52568001, 0x52568002, 0x52568003, 0x52568004
REGION, MAPPING, SEGMENT, WARNING = 0x52560006, 0x52560007, 0x52560008, 0x52560009
EXPOSURES, LOG_CHUNK, LOG_PIECE, LOG_START = 0x52560030, 0x52560072, 0x52560074, 0x52560075
PROGRAM_FLAGS = 0xcd5
CORE_REGISTERS = ("r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs rflags rsp ss "
                  "fs_base gs_base").split()
Truth = namedtuple("Truth", "tid load_size rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15 "
                            "rip rflags load_address load_value")
Segment = namedtuple("Segment", "type permissions offset address physical stored size alignment")


def segments(dump):
    with open(dump, "rb") as file:
        header = file.read(64)
        file.seek(*struct.unpack_from("Q", header, 32))
        table = file.read(56 * struct.unpack_from("H", header, 56)[0])
    return [Segment(*fields) for fields in struct.iter_unpack("2I6Q", table)]


def mappings(dump):
    return [(each.address, each.size, each.permissions) for each in segments(dump) if each.type == PT_LOAD]


def notes(dump):
    """(owner, type, body) of each."""
    segment = next(each for each in segments(dump) if each.type == PT_NOTE)
    with open(dump, "rb") as file:
        file.seek(segment.offset)
        while file.tell() < segment.offset + segment.stored:
            name_size, size, kind = struct.unpack("3I", file.read(12))
            yield file.read(name_size + -name_size % 4).rstrip(b"\0"), kind, file.read(size +
                                                                                       -size % 4)[:size]


def note(owner, kind, body):
    return (struct.pack("3I", len(owner) + 1, len(body), kind) + owner + bytes(4 - len(owner) % 4) +
            body + bytes(-len(body) % 4))


def core(note_bytes, loads):
    """Laid out as the kernel does. Each load is (address, size, permissions, contents)."""
    count = len(loads) + 1
    offset = 64 + 56 * count
    table = [struct.pack("2I6Q", PT_NOTE, 0, offset, 0, 0, len(note_bytes), 0, 4)]
    offset += len(note_bytes)
    for address, size, permissions, contents in loads:
        table.append(struct.pack("2I6Q", PT_LOAD, permissions, offset, address, 0, len(contents), size, 1))
        offset += len(contents)
    is_extended = count >= 0xffff
    header = struct.pack("16s2HI3QI6H", b"\x7fELF\2\1\1", 4, 62, 1, 0, 64, offset * is_extended, 0, 64, 56,
                         min(count, 0xffff), 64 * is_extended, is_extended, 0)
    extension = struct.pack("2I4Q2I2Q", 0, 0, 0, 0, 0, 1, 0, count, 0, 0) * is_extended
    return b"".join([header, *table, note_bytes, *(load[3] for load in loads), extension])


def all_registers(dump):
    """Those of each thread, by its id."""
    threads = {}
    for owner, kind, body in notes(dump):
        if owner == b"CORE" and kind == NT_PRSTATUS:
            values = dict(zip(CORE_REGISTERS, struct.unpack_from("27Q", body, 112)))
            threads[struct.unpack_from("i", body,
                                       32)[0]] = values | {"rflags": values["rflags"] & PROGRAM_FLAGS}
    return threads


def registers(dump):
    """Those of the thread that the dump is about."""
    return next(iter(all_registers(dump).values()))


def write_truth(dump, records):
    subprocess.run(["zstd", "-qfo", dump.with_suffix(".truth")], check=True,
                   input=b"".join(struct.pack("iI20Q", *record) for record in records))


def truth(dump):
    """The true registers that lie beside a dump, without the flags that only debuggers see."""
    records = subprocess.run(["zstd", "-dc", dump.with_suffix(".truth")], capture_output=True, check=True)
    return [record._replace(rflags=record.rflags & PROGRAM_FLAGS)
            for record in map(Truth._make, struct.iter_unpack("iI20Q", records.stdout))]
