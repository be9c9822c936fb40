"""An open dump, and the searches through it."""
import itertools
import os
from ctypes import addressof, byref, c_int64, c_uint, sizeof, string_at
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Iterator, Optional, Union

from . import _native as native
from ._native import ALL_BITS, BACKWARD, FORWARD, TRUSTS, Error, Handle, text
from .call import Call
from .explanation import Explanation, explanation_of
from .frame import Frame, Location, location_fields, stack_of
from .moment import Moment
from .value import Value, value_of
from .variable import Variable

STEP_KINDS = ("plain", "branch", "jump", "call", "return", "system call", "signal", "gap")
REPLAY_STATES = ("none", "pending", "ready", "in use")
ENDINGS = ("unknown", "signal", "timeout", "snap", "exit", "mark")


@dataclass(frozen=True)
class Thread:
    tid: int
    instruction_count: int
    first: int  #: the position before its first step
    end: int  #: and after its last
    started_in_window: bool
    exited: bool
    seconds: Optional[float]  #: about how long before the dump `first` was
    name: str = ""  #: the last that it had


@dataclass(frozen=True)
class Module:
    path: str  #: on the recording machine
    file: Optional[str]  #: a file here with the same build id
    build_id: str
    start: int
    end: int


@dataclass(frozen=True)
class Replay:
    """The replay of the run. Unless it is in use, the history comes from the ring."""

    state: str  #: one of REPLAY_STATES
    instruction_count: int  #: of the replay, by the log; 0 without one
    seconds: Optional[float]  #: about how long that took
    problem: Optional[str]  #: completes "it cannot be replayed, since ..."
    cut: Optional[str]  #: if it starts at a snapshot, completes "history begins there, since ..."


@dataclass(frozen=True)
class Output:
    """A write to the standard output or error."""

    position: int  #: of the system call
    thread: int
    descriptor: int
    size: int
    data: bytes  #: all of it, unless the run wrote very much


@dataclass(frozen=True)
class Step:
    """What happened from `position` to `position` + 1."""

    position: int
    thread: int
    kind: str  #: one of STEP_KINDS
    pc: int
    order_certain: bool  #: False if a step of another thread may lie on its other side
    gap_cause: Optional[str]
    guessed: bool  #: it was synthesised from a plain core, and may not be the true one
    _handle: Handle = field(repr=False, compare=False)

    @property
    def instruction(self) -> Optional[str]:
        return self._handle.written("disassemble", self.position)


@dataclass(frozen=True)
class Access:
    """A read or a write. `address` and `size` are its own; `old` and `new` are of the bytes asked for."""

    position: int
    thread: int
    address: int
    size: int
    trust: str  #: of the address
    old: Optional[Value]  #: None if it is unknown, or longer than 8 bytes
    new: Optional[Value]
    _handle: Handle = field(repr=False, compare=False)

    def stack(self, limit: int = 256) -> list[Frame]:
        return stack_of(self._handle, self.position, self.thread, limit)


@dataclass(frozen=True)
class Path:
    """One way in which the first thread may have come to a core without a trace."""

    addresses: list[int] = field(repr=False)  #: of its instructions, oldest first
    certain: int  #: the last so many are
    shared: int  #: and so many are those of the likeliest path
    chosen: bool


def _paths(handle: Handle) -> Iterator[Path]:
    raw = native.rv_path()
    for _ in _listed(lambda index: handle.get_path(index, byref(raw))):
        yield Path(raw.addresses[:raw.length][::-1], raw.certain, raw.shared, raw.is_chosen)


def _module(raw: Any) -> Module:
    return Module(os.fsdecode(raw.path), text(raw.file), raw.build_id.decode(), raw.start, raw.end)


def _listed(get: Callable[[int], Any]) -> Iterator[Any]:
    return itertools.takewhile(bool, map(get, itertools.count()))


class History:
    """The past of one process. One thread at a time may use it.

    Searches are lazy. They cover positions from `start` up to `end`, oldest first unless `backward` is set.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._describe()

    def _describe(self) -> None:
        handle = self._handle
        process = handle.get_process().contents
        self.start: int = process.start  #: the oldest position
        self.pid: int = process.pid
        self.program: str = os.fsdecode(process.program)
        self.command_line: str = os.fsdecode(process.command_line)
        self.ending: str = ENDINGS[process.ending]
        self.signal: Optional[int] = process.signal or None
        self.exit_status: int = process.exit_status  #: if the ending is "exit"
        #: If the ending is "mark", what noticed the failure, such as "AddressSanitizer".
        self.noticer: Optional[str] = os.fsdecode(process.noticer) if process.noticer else None
        #: The first is the one that the dump is about.
        self.threads = [Thread(t.tid, t.instruction_count, t.first, t.end, t.started_in_window, t.exited,
                               self.age(t.first), os.fsdecode(t.name))
                        for t in (pointer.contents for pointer in _listed(handle.get_thread))]
        modules = [pointer.contents for pointer in _listed(handle.get_any_module)]
        self.modules = [_module(raw) for raw in modules if not raw.is_unloaded]  #: at position 0
        self.unloaded_modules = [_module(raw) for raw in modules if raw.is_unloaded]
        self.warnings = [os.fsdecode(warning) for warning in _listed(handle.get_warning)]
        self.paths = list(_paths(handle))  #: the likeliest first; empty if the path was recorded

    @property
    def replay(self) -> Replay:
        """As things stand now."""
        raw = self._handle.get_replay().contents
        return Replay(REPLAY_STATES[raw.state], raw.instruction_count,
                      None if raw.seconds < 0 else raw.seconds, text(raw.problem), text(raw.cut))

    def use_replay(self, *positions: int) -> list[int]:
        """Waits for the replay and goes over to it, or raises Error. Returns what `positions` have become.

        Every other position, and whatever was found at one, is void afterwards."""
        moved, error = (c_int64 * len(positions))(*positions), native.rv_error()
        if not self._handle.use_replay(moved, len(positions), byref(error)):
            raise Error(os.fsdecode(error.message))
        self._describe()
        return list(moved)

    def close(self) -> None:
        self._handle.release()

    def __enter__(self) -> "History":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def age(self, position: int) -> Optional[float]:
        """About how many seconds before the dump the position was. None if the dump has no clock."""
        seconds: float = self._handle.age(position)
        return None if seconds < 0 else seconds

    def find_failure(self) -> Optional[int]:
        """For a mark, the position of the program's own call into the code that noticed the failure.
        0 for any other failure, and None if the dump is not of one."""
        position = c_int64()
        return position.value if self._handle.find_failure(byref(position)) else None

    def _tid(self, thread: Optional[int]) -> int:
        if thread is not None and all(thread != known.tid for known in self.threads):
            raise Error(f"the dump has no thread {thread}")
        return thread or 0

    def at(self, position: int, thread: Optional[int] = None) -> Moment:
        """The state at a position, by default of the thread that runs next."""
        if not self.start <= position <= 0:
            raise IndexError(f"position {position} is outside the window, {self.start} to 0")
        if thread is None and not self.threads:
            raise Error("the dump has no threads")
        running = self.step(position).thread if position else self.threads[0].tid
        return Moment(self._handle, position, self._tid(thread) or running)

    def step(self, position: int) -> Step:
        raw = native.rv_step()
        if not self._handle.get_step(position, byref(raw)):
            raise IndexError(f"position {position} has no step: they are at {self.start} to -1")
        return Step(position, raw.tid, STEP_KINDS[raw.kind], raw.pc, raw.order_certain, text(raw.gap_cause),
                    self._handle.is_guessed(position), self._handle)

    def _search(self, find: Callable[[int, int], Optional[int]], start: Optional[int], end: int,
                backward: bool) -> Iterator[int]:
        first = self.start if start is None else start
        position, limit = (end, first) if backward else (first, end)
        while first < end and (found := find(position, limit)) is not None and first <= found < end:
            yield found
            position = found if backward else found + 1

    def steps(self, *, thread: Optional[int] = None, start: Optional[int] = None, end: int = 0,
              backward: bool = False) -> Iterator[Step]:
        tid, found = self._tid(thread), c_int64()

        def find(position: int, _: int) -> Optional[int]:
            is_found = self._handle.find_step(position, BACKWARD if backward else FORWARD, tid, byref(found))
            return found.value if is_found else None
        return map(self.step, self._search(find, start, end, backward))

    def executions(self, address: int, *, thread: Optional[int] = None, start: Optional[int] = None,
                   end: int = 0,
                   backward: bool = False) -> Iterator[Moment]:
        """Each time that the instruction at `address` was about to run."""
        tid, found, code = self._tid(thread), c_int64(), native.rv_range(address, int(address) + 1)

        def find(position: int, limit: int) -> Optional[int]:
            is_found = self._handle.find_execution_between(position, limit, tid, byref(code), 1, byref(found))
            return found.value if is_found else None
        return map(self.at, self._search(find, start, end, backward))

    def events(self, kind: str, *numbers: int, thread: Optional[int] = None, start: Optional[int] = None,
               end: int = 0, backward: bool = False) -> Iterator[Moment]:
        """Each time that a "system call" or a "signal" was about to happen. Numbers narrow that down."""
        if kind not in ("system call", "signal"):
            raise ValueError(f'the kind is "system call" or "signal", not {kind!r}')
        tid, found, wanted = self._tid(thread), c_int64(), (c_uint * len(numbers))(*numbers)

        def find(position: int, limit: int) -> Optional[int]:
            is_found = self._handle.find_event(position, limit, tid, STEP_KINDS.index(kind), wanted,
                                               len(numbers), byref(found))
            return found.value if is_found else None
        return map(self.at, self._search(find, start, end, backward))

    def calls(self, pattern: str = "*", *, thread: Optional[int] = None, start: Optional[int] = None,
              end: int = 0, backward: bool = False) -> Iterator[Call]:
        """The calls to functions whose names match a shell pattern."""
        tid, raw = self._tid(thread), native.rv_call()

        def find(position: int, limit: int) -> Optional[int]:
            is_found = self._handle.find_call_between(position, limit, tid, os.fsencode(pattern), byref(raw))
            return raw.position if is_found else None
        return (Call(self._handle, native.rv_call.from_buffer_copy(raw))
                for _ in self._search(find, start, end, backward))

    def _accesses(self, kind: int, address: int, size: int, start: Optional[int], end: int,
                  backward: bool) -> Iterator[Access]:
        if size < 1:
            raise ValueError(f"the size must be positive, not {size}")
        handle, raw = self._handle, native.rv_access()
        wanted = native.rv_range(address, min(address + size, ALL_BITS))

        def find(position: int, limit: int) -> Optional[int]:
            return raw.position if handle.find_access(position, limit, wanted, kind, byref(raw)) else None

        def read(position: int) -> Optional[Value]:
            return value_of(handle, handle.read_value(position, address, size)) if size <= 8 else None
        return (Access(at, raw.tid, raw.address, raw.size, TRUSTS[raw.trust], read(at), read(at + 1), handle)
                for at in self._search(find, start, end, backward))

    def writes(self, address: int, size: int = 8, *, start: Optional[int] = None, end: int = 0,
               backward: bool = False) -> Iterator[Access]:
        """The writes to any of the bytes. One whose address is unknown is missed: see unplaced_writes."""
        return self._accesses(native.WRITE, int(address), size, start, end, backward)

    def writes_to(self, variable: Variable, *, start: Optional[int] = None, end: int = 0,
                  backward: bool = False) -> Iterator[Access]:
        """As `writes`. A bit-field gets its own `old` and `new`, and not its neighbours' writes."""
        raw = variable._pointer.contents
        address = value_of(self._handle, raw.bits_address) if raw.bit_size else variable.address
        if address is None:
            raise Error(f"{variable.name or 'the value'} has no known place in memory")
        if not raw.bit_size:
            return self.writes(address, variable.size, start=start, end=end, backward=backward)
        handle, first, count, is_signed = self._handle, raw.bit_offset, raw.bit_size, raw.is_signed
        mask = (1 << count) - 1 << first & ALL_BITS

        def read(position: int) -> Optional[Value]:
            word = handle.read_value(position, address, 8)
            number = (word.bits & mask) >> first
            word.bits = (number - (number >> count - 1 << count) * is_signed) & ALL_BITS
            word.known = word.known | ALL_BITS ^ mask if first + count <= 64 else 0
            word.exact |= ALL_BITS ^ mask
            return value_of(handle, word, is_signed)
        return (replace(write, old=read(write.position), new=read(write.position + 1))
                for write in self.writes(address, (first + count + 7) // 8, start=start, end=end,
                                         backward=backward)
                if not handle.keeps_bits(write.position, address, mask))

    def reads(self, address: int, size: int = 8, *, start: Optional[int] = None, end: int = 0,
              backward: bool = False) -> Iterator[Access]:
        return self._accesses(native.READ, int(address), size, start, end, backward)

    def output(self) -> Iterator[Output]:
        """What the program wrote to its standard streams, oldest first. Only a replay has any."""
        raw = native.rv_output()
        for _ in _listed(lambda index: self._handle.get_output(index, byref(raw))):
            yield Output(raw.position, raw.tid, raw.descriptor, raw.size, string_at(raw.text, raw.text_size))

    def unplaced_writes(self, *, start: Optional[int] = None, end: int = 0) -> int:
        """How many writes went to an address that is unknown."""
        return int(self._handle.count_unplaced_writes(self.start if start is None else start, end))

    def explain(self, *, redact: bool = False, all_races: bool = False) -> Explanation:
        """What failed, and its likeliest causes. `redact` leaves out the contents of memory. `all_races`
        seeks races through a whole replay, and not only its last 2**30 steps."""
        return explanation_of(self._handle, redact, all_races)

    def symbol(self, name: str, position: int = 0) -> int:
        """The address of a function or a global variable, among the modules loaded at `position`."""
        modules = sorted(_listed(self._handle.get_any_module), key=lambda module: not module[0].is_program)
        for module in modules:
            there = self._handle.find_module(position, module[0].start)
            if there and addressof(there[0]) == addressof(module[0]):
                if address := self._handle.find_symbol_in(module, os.fsencode(name)):
                    return int(address)
        raise KeyError(f"no module has a symbol {name!r}" + f" at position {position}" * bool(position))

    def locate(self, address: int, position: int = 0) -> Location:
        """What lay there at `position`: another library may have had the address earlier."""
        module = self._handle.find_module(position, address)
        return Location(*location_fields(int(address), self._handle.locate_in(module, address)))


def open(path: Union[str, "os.PathLike[str]"], *, last: Optional[int] = None, trust: str = "inferred",
         sysroot: Union[str, "os.PathLike[str]", None] = None,
         progress: Optional[Callable[[int, int], None]] = None,
         search_time: float = 5, follow: int = 0, ignore_trace: bool = False,
         preemptions: int = 2, cache: Optional[int] = None, segment: Optional[int] = None,
         replay: bool = True, defer_replay: bool = False) -> History:
    """Opens a dump. Raises Error if it cannot be read.

    `last` keeps only positions -last to 0. With `trust="exact"`, inferred values are unknown. `sysroot` is
    where to look first for the program and its libraries.

    If the dump has a log, this waits until the whole run has been replayed, in a sandbox: see
    `History.replay`. With `replay=False` nothing is run, and the history is the ring's. With
    `defer_replay`, or a `last` that the ring covers, a long run is the ring's until `History.use_replay`.

    From the ring, values are recovered as they are asked for, `segment` instructions at a time. Either way
    takes about `cache` bytes.
    `progress(done, total)` is called during any long work on the history. Ctrl-C stops that, as does an
    exception from `progress`, and the history can still be used.

    For a core without a trace, or with `ignore_trace`, the path is searched for within `search_time` seconds,
    and `follow` is an index in `History.paths`. Its threads are interleaved with at most `preemptions`.
    """
    if trust not in ("exact", "inferred"):
        raise ValueError(f'trust is "exact" or "inferred", not {trust!r}')
    if last is not None and last < 1:
        raise ValueError(f"last must be positive, not {last}")
    if follow < 0 or preemptions < 0 or not search_time > 0:
        raise ValueError("follow and preemptions may not be negative, and search_time must be positive")
    if (cache is not None and cache < 1) or (segment is not None and segment < 1):
        raise ValueError("cache and segment must be positive")
    reporter = native.Reporter(progress)
    options = native.rv_options(sizeof(native.rv_options), last or 0, progress=reporter.callback,
                                sysroot=None if sysroot is None else os.fsencode(sysroot),
                                search_seconds=search_time, path=follow, ignore_trace=ignore_trace,
                                preemptions=preemptions or -1, memory=cache or 0, segment_steps=segment or 0,
                                no_replay=not replay, defer_replay=defer_replay)
    error = native.rv_error()
    pointer = native.library.rv_open(os.fsencode(path), byref(options), byref(error))
    handle = Handle(pointer, reporter) if pointer else None
    reporter.finish(None if handle else error)
    assert handle
    handle.set_trust(TRUSTS.index(trust))
    return History(handle)
