"""Where an expression's value lies, and how to show bytes from another moment as its type."""
import re
from typing import Any, NamedTuple, Optional

import gdb

from . import places, server, unwinder

UNKNOWN, POSSIBLE, EXACT = 0, 1, 3
UNAVAILABLE = "<unavailable>"
SHOWN_ELEMENTS = 16
AGGREGATES = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)
NARROW_REGISTERS = r"(?:e?([abcd])[xl]|e?([sd]i|[sb]p)l?|(r\d+)[dwlb])"


class Target(NamedTuple):
    """Either `address` or `register` is set. A register is that of `tid` at `position`."""
    text: str
    type: gdb.Type
    tid: int
    address: Optional[int] = None
    register: Optional[str] = None
    position: int = 0
    bits: Optional[tuple[int, int]] = None  # of a bit-field: the first, and how many

    @property
    def size(self) -> int:
        return min((sum(self.bits) + 7) // 8, 8) if self.bits else int(self.type.sizeof)

    @property
    def mask(self) -> int:
        """Its bits among the first 8 bytes."""
        first, count = self.bits or (0, 8 * min(self.size, 8))
        return ((1 << count) - 1 << first) % 2**64

    @property
    def is_variable(self) -> bool:
        return not self.text.startswith("$")

    def __str__(self) -> str:
        where = f"${self.register}" if self.register else f"{self.address:#x}"
        where += f", mask {self.mask:#x}" if self.bits else ""
        return self.text if where == self.text else f"{self.text} ({where})"


def whole_register(name: str) -> str:
    part = re.fullmatch(NARROW_REGISTERS, name)
    return name if not part else f"r{part[1]}x" if part[1] else f"r{part[2]}" if part[2] else part[3]


def register_of(text: str) -> Optional[str]:
    """Python is not told which register holds a variable, but this error is."""
    if re.fullmatch(r"\$\w+", text):
        return text[1:]
    try:
        gdb.parse_and_eval(f"&({text})")
    except gdb.error as error:
        found = re.search(r"is in register \$(\w+)", str(error))
        return found[1] if found else None
    return None


def find_member(kind: gdb.Type, name: str) -> Optional[tuple[int, int]]:
    """Its first bit, and its width if it is a bit-field. It may lie in a base or a nameless member."""
    kind = kind.strip_typedefs()
    fields = members(kind) if kind.code in AGGREGATES else []
    for field in sorted(fields, key=lambda field: bool(field.name != name)):
        if field.name == name and not field.is_base_class:
            return field.bitpos, field.bitsize
        if (field.is_base_class or not field.name) and (inner := find_member(field.type, name)):
            return field.bitpos + inner[0], inner[1]
    return None


def find_bit_field(text: str, value: gdb.Value) -> Optional[Target]:
    """Python is not told that a value is one, so the member is looked up in what holds it."""
    access = re.fullmatch(r"(?:(.*\S)\s*(?:\.|->)\s*)?(\w+)", re.sub(r"^\((.*\w)\)$", r"\1", text))
    try:
        if not access or not (access[1] or gdb.lookup_symbol(access[2])[1]):
            return None
        holder = access[1] or "this"
        kind = gdb.parse_and_eval(holder).type.strip_typedefs()
        whole = find_target(f"*({holder})" if kind.code == gdb.TYPE_CODE_PTR else holder)
    except (gdb.error, gdb.GdbError):
        return None
    first, count = find_member(whole.type, access[2]) or (0, 0)
    if not count:
        return None
    field = whole._replace(text=text, type=value.type, bits=(first, count))
    if whole.address is None:
        return field
    return field._replace(address=whole.address + first // 8, bits=(first % 8, count))


def find_target(text: str) -> Target:
    if not text:
        raise gdb.GdbError("Name an expression, such as a variable, `p->next` or `$rax`.")
    value = gdb.parse_and_eval(text)
    if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        value = value.referenced_value()
    if bit_field := find_bit_field(text, value):
        return bit_field
    register = register_of(text)
    if value.address is not None and value.type.sizeof and not (register and not text[1:].isdigit()):
        return Target(text, value.type, server.current_tid(), address=int(value.address))
    if not register:
        raise gdb.GdbError(f"`{text}` is neither in memory nor in a register here: it is computed, "
                           "in pieces or optimised out. Name what holds it.")
    # In an outer frame, the register is as that frame left it.
    frame = gdb.selected_frame()
    position = unwinder.describe(frame).get("ran_until") if frame.level() else server.state().position
    if not position and server.state().position:
        raise gdb.GdbError(f"`{text}` is in a register of a frame that last ran before the window began.")
    is_whole_register = text == "$" + whole_register(register)
    kind = gdb.parse_and_eval("$sp").type if is_whole_register else value.type
    return Target(text, kind, server.current_tid(), None, whole_register(register), position or 0)


def members(kind: gdb.Type) -> list[Any]:
    return [field for field in kind.fields() if getattr(field, "bitpos", None) is not None]


def narrow(kind: gdb.Type, start: int, end: int) -> tuple[str, gdb.Type, int]:
    """The smallest member or element that holds these offsets: its name, type and offset."""
    plain = kind.strip_typedefs()
    parts = []
    if plain.code in AGGREGATES:
        parts = [(f".{field.name}" * bool(field.name and not field.is_base_class), field.type,
                  field.bitpos // 8) for field in members(plain) if not field.bitsize]
    elif plain.code == gdb.TYPE_CODE_ARRAY and (size := plain.target().sizeof):
        parts = [(f"[{start // size}]", plain.target(), start - start % size)]
        count = (end - 1) // size - start // size + 1
        if 1 < count < plain.sizeof // size:
            return f"[{start // size}]@{count}", plain.target().array(count - 1), start - start % size
    for name, part, offset in parts:
        if offset <= start and end <= offset + part.sizeof:
            inner_name, inner, inner_offset = narrow(part, start - offset, end - offset)
            return name + inner_name, inner, offset + inner_offset
    return "", kind, 0


def format_part(value: gdb.Value, trust: list[int]) -> str:
    """Pointers are not followed, since GDB would read what they point to now."""
    kind = value.type.strip_typedefs()
    is_known = UNKNOWN not in trust
    if not any(trust):
        return UNAVAILABLE
    if kind.code in AGGREGATES:
        parts = []
        for field in members(kind):
            end = (field.bitpos + (field.bitsize or 8 * field.type.sizeof) + 7) // 8
            text = format_part(value[field], trust[field.bitpos // 8:end])
            parts.append(f"{field.name} = {text}" if field.name else text)
        return "{" + ", ".join(parts) + "}"
    if kind.code == gdb.TYPE_CODE_ARRAY and (size := kind.target().sizeof) and not (size == 1 and is_known):
        count = len(trust) // size
        parts = [format_part(value[i], trust[i * size:][:size]) for i in range(min(count, SHOWN_ELEMENTS))]
        return "{" + ", ".join(parts) + ("...}" if count > SHOWN_ELEMENTS else "}")
    if not is_known:
        return UNAVAILABLE
    if kind.code == gdb.TYPE_CODE_PTR:
        return str(value.format_string(format="a"))
    return str(value.format_string(raw=True, deref_refs=False))


def format_bytes(contents: dict[str, list[int]], kind: gdb.Type) -> str:
    """`contents` has the server's `bytes`, and a `trust` for each."""
    data, trust = bytes(contents["bytes"][:kind.sizeof]), contents["trust"][:kind.sizeof]
    if len(data) < kind.sizeof:
        return f"<{kind.sizeof} bytes>"
    is_inferred = any(level not in (UNKNOWN, EXACT) for level in trust)
    mark = " (possible)" if POSSIBLE in trust else " (inferred)" * is_inferred
    return places.escaped(format_part(gdb.Value(data, kind), trust)) + mark


def is_signed(kind: gdb.Type) -> bool:
    is_number = kind.strip_typedefs().code not in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_BOOL)
    return is_number and bool(gdb.Value(-1).cast(kind) < 0)


def format_bit_field(word: dict[str, int], target: Target) -> str:
    """`word` has the server's `bits`, masks of those that are `known` and `exact`, and its `doubt`."""
    assert target.bits
    first, count = target.bits
    number = (word["bits"] & target.mask) >> first
    number -= (number >> count - 1 << count) * is_signed(target.type)
    is_whole = first + count <= 64 and not target.mask & ~word["known"]
    trust = UNKNOWN if not is_whole else word["doubt"] if target.mask & ~word["exact"] else EXACT
    size = target.type.sizeof
    data = list((number % 256**size).to_bytes(size, "little"))
    return format_bytes({"bytes": data, "trust": [trust] * size}, target.type)
