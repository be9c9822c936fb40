"""One thread at one position."""
import os
import re
from ctypes import byref, c_size_t, c_void_p, create_string_buffer, string_at
from typing import Iterator, Optional

from ._native import Error, Handle, rv_error
from .frame import Frame, stack_of
from .value import Hop, UnknownValueError, Value, hops_of, value_of
from .variable import Variable, variables_of

REGISTERS = ("rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15 rip rflags fs_base gs_base "
             "k0 k1 k2 k3 k4 k5 k6 k7").split()
ARGUMENT_REGISTERS = "rdi rsi rdx rcx r8 r9".split()
RED_ZONE = 128
_VECTOR = re.compile(r"([xyz])mm([12]?[0-9]|3[01])")


class Registers:
    """`registers.rax` or `registers["xmm0"]`: a Value, or None unless all of it is known."""

    def __init__(self, handle: Handle, position: int, thread: int) -> None:
        self._handle, self._position, self._thread = handle, position, thread

    def _read(self, number: int) -> Optional[Value]:
        return value_of(self._handle, self._handle.read_register(self._position, self._thread, number))

    def _read_vector(self, number: int, lane_count: int) -> Optional[Value]:
        read = [self._read(len(REGISTERS) + 8 * number + lane) for lane in range(lane_count)]
        lanes = [lane for lane in read if lane is not None]
        if len(lanes) < lane_count:
            return None
        value = Value(sum(lane << 64 * index for index, lane in enumerate(lanes)))
        vars(value).update(vars(min(lanes, key=lambda lane: lane.exact)))
        return value

    def __getitem__(self, name: str) -> Optional[Value]:
        if name in REGISTERS:
            return self._read(REGISTERS.index(name))
        vector = _VECTOR.fullmatch(name)
        if not vector:
            raise KeyError(name)
        return self._read_vector(int(vector[2]), 2 << "xyz".index(vector[1]))

    def __getattr__(self, name: str) -> Optional[Value]:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"no register is named {name}") from None

    def __dir__(self) -> list[str]:
        return REGISTERS

    def __repr__(self) -> str:
        values = {name: self[name] for name in REGISTERS[:REGISTERS.index("rflags")]}
        return " ".join(f"{name}=?" if value is None else f"{name}{'=' if value.exact else '~'}{value:#x}"
                        for name, value in values.items())


class Moment:
    """The state before the step at `position`. `frame` arguments count along `stack()`."""

    def __init__(self, handle: Handle, position: int, thread: int) -> None:
        self._handle = handle
        self.position = position
        self.thread = thread
        self.registers = Registers(handle, position, thread)

    def read(self, address: int, size: int = 8) -> Optional[Value]:
        """An unsigned little-endian number of 1 to 8 bytes; None unless all of it is known."""
        if not 1 <= size <= 8:
            raise ValueError(f"a number has 1 to 8 bytes, not {size}")
        return value_of(self._handle, self._handle.read_value(self.position, address, size))

    def memory(self, address: int, size: int) -> bytes:
        """Raises UnknownValueError if any of the bytes is unknown."""
        content, trust = create_string_buffer(size), create_string_buffer(size)
        self._handle.read_memory(self.position, address, size, content, trust)
        if 0 in trust.raw:
            unknown = int(address) + trust.raw.index(0)
            raise UnknownValueError(f"the byte at {unknown:#x} is unknown at position {self.position}")
        return content.raw

    def stack(self, limit: int = 256) -> list[Frame]:
        """Innermost first, with inlined functions and callers that left by a tail call."""
        return stack_of(self._handle, self.position, self.thread, limit)

    def variable(self, expression: str, frame: int = 0) -> Variable:
        """Takes names, ".", "->", "[]", "*", "&", parentheses, and registers such as "$rax"."""
        error = rv_error()
        pointer = self._handle.evaluate(self.position, self.thread, frame, os.fsencode(expression),
                                        byref(error))
        if not pointer:
            raise Error(os.fsdecode(error.message))
        return Variable(self._handle, pointer)

    def locals(self, frame: int = 0) -> dict[str, Variable]:
        """The frame's parameters, and the locals that are in scope."""
        found = variables_of(self._handle,
                             lambda i: self._handle.get_variable(self.position, self.thread, frame, i))
        return {variable.name: variable for variable in found}

    def origin(self, address: int, size: int = 8) -> Iterator[Hop]:
        """Follows the value in memory back to where it was made. See also Variable.origin."""
        return hops_of(self._handle,
                       lambda *into: self._handle.memory_origin(self.position, self.thread, address, size,
                                                                *into))

    def call(self, function: int, *arguments: int) -> tuple[int, bytes]:
        """Calls the function at an address with up to six integers, on a copy of a replayed process.

        Returns rax, and what it printed. Raises Error if it does not return."""
        if len(arguments) > len(ARGUMENT_REGISTERS):
            raise ValueError(f"at most {len(ARGUMENT_REGISTERS)} arguments can be passed")
        handle, error, output, size = self._handle, rv_error(), c_void_p(), c_size_t()
        # It returns to a place in its own stack, where nothing else would run.
        rsp = (((self.registers.rsp or 0) - RED_ZONE - 16) & (2**64 - 16)) + 8
        values = {"rsp": rsp, "rip": function, "rax": 0, **dict(zip(ARGUMENT_REGISTERS, arguments))}
        if not (handle.make_copy(self.position, self.thread, byref(error))
                and handle.write_copy_memory(rsp, 8, rsp.to_bytes(8, "little"), byref(error))
                and all(handle.write_copy_register(REGISTERS.index(name), value, byref(error))
                        for name, value in values.items())
                and handle.run_copy(rsp, byref(output), byref(size), byref(error))):
            raise Error(os.fsdecode(error.message))
        printed = string_at(output, size.value)
        return handle.read_copy_register(REGISTERS.index("rax")).bits, printed

    def __repr__(self) -> str:
        return f"<position {self.position}, thread {self.thread}: {next(iter(self.stack(1)), 'not seen')}>"
