"""A line after each command that has shown an inferred value. server/showing.c tells what GDB read for it."""
import contextlib
from typing import Any, Iterator, Optional

import gdb

from . import server, values

NOTE = "[Shown with an inferred value. `past why EXPRESSION` tells what it rests on.]"
# Each as the words before its hook's name, and the last word.
COMMANDS = [("", name) for name in "print call output printf x display backtrace frame up down".split()] + \
    [("info ", name) for name in "locals args registers all-registers float vector frame".split()]
MOST_VALUES = 10000
WIDEST_REGISTER = 64
STRING_CHUNK, LONGEST_STRING = 8, 4096


class Watch:
    """A pretty-printer that prints nothing, and so sees each value that GDB shows."""

    def __init__(self) -> None:
        self.name, self.enabled, self.subprinters = "reverse", True, None
        self.shown: Optional[list[gdb.Value]] = None
        self.frame_is_inferred = self.stop_is_inferred = False

    def __call__(self, value: gdb.Value) -> None:
        if self.shown is not None and len(self.shown) < MOST_VALUES:
            self.shown.append(value)


_watch = Watch()


def padding(value: gdb.Value, kind: gdb.Type) -> Iterator[range]:
    start, done = int(value.address), 0
    for field in sorted(values.members(kind), key=lambda field: int(field.bitpos)):
        yield range(start + done, start + field.bitpos // 8)
        done = max(done, (field.bitpos + (field.bitsize or 8 * field.type.sizeof) + 7) // 8)
    yield range(start + done, start + kind.sizeof)


def unshown(value: gdb.Value) -> Iterator[range]:
    """What GDB reads along with a value."""
    kind = value.type.strip_typedefs()
    if kind.code in values.AGGREGATES and value.address is not None:
        yield from padding(value, kind)
    elif kind.code == gdb.TYPE_CODE_FLT and "long double" in str(kind) and value.address is not None:
        yield range(int(value.address) + 10, int(value.address) + kind.sizeof)
    elif kind.code == gdb.TYPE_CODE_PTR and kind.target().sizeof == 1:
        text = bytes(server.ask("read", server.state().position, int(value), LONGEST_STRING)[0]["bytes"])
        end = int(value) + len(text.partition(b"\0")[0]) + 1
        yield range(end, end + STRING_CHUNK - 1)


def has_inferred(read: Any, shown: list[gdb.Value]) -> bool:
    left = {address for start, end in read["memory"] for address in range(start, end)}
    for value in shown if left else []:
        with contextlib.suppress(gdb.error):
            left.difference_update(*unshown(value))
    # A vector register is read whole, even for a number in its first lane.
    byte = read["register_byte"]
    return bool(left) or byte < 8 or (byte < WIDEST_REGISTER and any(
        value.address is None and value.type.sizeof > byte for value in shown))


def begin(is_stop: bool = False) -> None:
    _watch.shown = None
    is_quiet = is_stop and gdb.parameter("suppress-cli-notifications")
    if is_quiet or not server.is_connected() or server.state().trust == "exact":
        return
    if not is_stop and gdb.selected_thread().is_running():
        return  # It is a dprintf, in the middle of a move.
    try:
        level = 0 if is_stop else gdb.selected_frame().level()
    except gdb.error:
        return
    server.quietly("maintenance flush register-cache")
    _watch.stop_is_inferred = server.ask("inferred")[0]["stop"] and is_stop
    _watch.frame_is_inferred = False
    if level:
        gdb.execute(f"select-frame level {level}")
        _watch.frame_is_inferred = has_inferred(server.ask("inferred")[0], [])
    _watch.shown = []


def end(command: str = "") -> None:
    shown, _watch.shown = _watch.shown, None
    if shown is None or not server.is_connected():
        return
    (read,) = server.ask("inferred")
    rests_on_frame = _watch.frame_is_inferred and read["uses_frame"]
    if _watch.stop_is_inferred or rests_on_frame or has_inferred(read, shown):
        stream = gdb.STDERR if command == "printf" else gdb.STDOUT
        gdb.write("\n" * (command == "output") + NOTE + "\n", stream)


def install() -> None:
    gdb.execute("set stack-cache off")
    gdb.pretty_printers.insert(0, _watch)
