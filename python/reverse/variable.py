"""Typed values, read through DWARF."""
import os
import struct
import weakref
from ctypes import c_longdouble
from typing import Any, Callable, Iterator, Optional, Union

from ._native import Handle, library
from .value import Hop, UnknownValueError, Value, hops_of, value_of

X87_BYTES = 10
KINDS = ("other", "integer", "boolean", "enum", "float", "pointer", "array", "struct")


class Variable:
    """A variable, a part of one, an argument or a result, at one position.

    `str()` shows it as C would, with "~" before an inferred part. A scalar converts to and compares with
    numbers, and raises UnknownValueError if it is unknown. `variable["member"]` and `variable[index]` look
    inside it, and through a pointer.
    """

    def __init__(self, handle: Handle, pointer: Any) -> None:
        self._handle, self._pointer = handle, pointer
        weakref.finalize(self, library.rv_free_variable, pointer)
        raw = pointer.contents
        self.name: str = os.fsdecode(raw.name)
        self.type: str = os.fsdecode(raw.type_name)
        self.kind: str = KINDS[raw.kind]
        self.size: int = raw.size
        self.position: int = raw.position
        self.is_argument: bool = raw.is_argument
        self.is_optimised_out: bool = raw.is_optimised_out
        #: None if it is not in memory, or its address is unknown.
        self.address: Optional[Value] = value_of(handle, raw.address)
        self.bit_size: Optional[int] = raw.bit_size or None  #: of a bit-field, which has no address
        self._scalar = value_of(handle, raw.value, raw.is_signed)
        self._is_x87: bool = raw.is_x87

    @property
    def value(self) -> Union[Value, float, None]:
        """A scalar's number; None if it is unknown, or no scalar. A long double is rounded to a float."""
        if self._is_x87:
            return None if self.trust == "unknown" else c_longdouble.from_buffer_copy(bytes(self)).value
        if self.kind != "float" or self._scalar is None:
            return self._scalar
        layout = {2: "e", 4: "f", 8: "d"}[self.size]
        return float(struct.unpack(layout, self._scalar.to_bytes(self.size, "little"))[0])

    def _words(self) -> Iterator[tuple[Optional[Value], int]]:
        used = X87_BYTES if self._is_x87 else self.size
        for offset in range(0, used, 8):
            size = min(8, used - offset)
            yield value_of(self._handle, self._handle.read_variable(self._pointer, offset, size)), size

    @property
    def trust(self) -> str:
        """"exact", "inferred" or "unknown": that of its least trusted byte."""
        trusts = {"unknown" if word is None else word.trust for word, _ in self._words()} or {"unknown"}
        return max(trusts, key=("exact", "inferred", "unknown").index)

    @property
    def why(self) -> Optional[str]:
        """The assumption that it rests on; None if there is none."""
        return next((word.why for word, _ in self._words() if word is not None and not word.exact), None)

    def _unknown(self) -> UnknownValueError:
        state = "optimised out" if self.is_optimised_out else "unknown"
        return UnknownValueError(f"{self.name or 'the value'} is {state} at position {self.position}")

    def __bytes__(self) -> bytes:
        parts = []
        for word, size in self._words():
            if word is None:
                raise self._unknown()
            parts.append(word.to_bytes(size, "little"))
        return b"".join(parts).ljust(self.size, b"\0")

    def string(self, limit: int = 4096) -> str:
        """The text in an array of characters, or behind a pointer, up to its NUL or `limit` bytes."""
        start = self.address if self.kind == "array" else self._scalar
        if start is None:
            raise self._unknown()
        found = bytearray()
        while len(found) < (min(limit, self.size or limit) if self.kind == "array" else limit):
            byte = value_of(self._handle, self._handle.read_value(self.position, start + len(found), 1))
            if byte is None:
                raise self._unknown()
            if not byte:
                break
            found.append(byte)
        return os.fsdecode(bytes(found))

    def children(self) -> Iterator["Variable"]:
        """Its members, its elements, or what it points to."""
        return (self[index] for index in range(self._pointer.contents.child_count))

    __iter__ = children

    def __getitem__(self, key: Union[int, str]) -> "Variable":
        if isinstance(key, str):
            pointer = self._handle.get_member(self._pointer, os.fsencode(key))
        else:
            pointer = self._handle.get_child(self._pointer, key)
        if not pointer:
            raise (KeyError if isinstance(key, str) else IndexError)(f"{self.type} has no part {key!r}")
        return Variable(self._handle, pointer)

    def origin(self) -> Iterator[Hop]:
        """Follows the value back to where it was made, newest hop first."""
        return hops_of(self._handle, lambda *into: self._handle.variable_origin(self._pointer, *into))

    def _number(self) -> Union[int, float]:
        if self.kind in ("array", "struct") or (self.size > 8 and not self._is_x87):
            raise TypeError(f"a value of type {self.type} is not a number")
        value = self.value
        if value is None:
            raise self._unknown()
        return value

    def __index__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __bool__(self) -> bool:
        return bool(self._number())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Variable):
            other = other._number()
        return isinstance(other, (int, float)) and self._number() == other

    def __hash__(self) -> int:
        return hash(self._number())

    def __format__(self, spec: str) -> str:
        wants_number = spec[-1:].isalpha() and spec[-1] != "s"
        return format(self._number() if wants_number else str(self), spec)

    def __repr__(self) -> str:
        return self._handle.written("format_variable", self._pointer) or ""


def variables_of(handle: Handle, get: Callable[[int], Any]) -> list[Variable]:
    found: list[Variable] = []
    while pointer := get(len(found)):
        found.append(Variable(handle, pointer))
    return found
