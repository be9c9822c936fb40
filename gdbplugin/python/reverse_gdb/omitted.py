"""Variables that GDB calls optimised out, though only their register is unknown.

An unwinder in Python can only leave such a register out, and GDB then takes it for one that was not saved."""
import contextlib
import itertools
from typing import Iterator

import gdb

from . import places, server, unwinder

OPTIMISED_OUT = "<optimized out>"
DEEPEST_BACKTRACE = 64


def blocks_of(frame: gdb.Frame) -> Iterator[gdb.Block]:
    try:
        block = frame.block()
    except RuntimeError:
        return  # It has no debug information.
    while block:
        yield block
        block = None if block.function else block.superblock


def symbols_in(frame: gdb.Frame) -> list[gdb.Symbol]:
    if not unwinder.omits_register_below(frame.level()):
        return []
    located = set(server.ask("located", server.current_tid(), frame.pc()))
    found = []
    for symbol in itertools.chain(*blocks_of(frame)):
        with contextlib.suppress(gdb.error):
            if symbol.name in located and symbol.value(frame).is_optimized_out:
                found.append(symbol)
    return found


def is_among_them(expression: str) -> bool:
    return any(symbol.name == expression for symbol in symbols_in(gdb.selected_frame()))


def tell_after(command: str) -> None:
    if not unwinder.omits_register_below(DEEPEST_BACKTRACE):
        return
    frames = [gdb.selected_frame()]
    if command == "backtrace":
        frames = [gdb.newest_frame()]
        while len(frames) < DEEPEST_BACKTRACE and (older := frames[-1].older()):
            frames.append(older)
    elif command == "print" and not gdb.history(0).is_optimized_out:
        return
    elif command not in ("print", "locals", "args", "frame", "up", "down"):
        return
    names = [symbol.name for frame in frames for symbol in symbols_in(frame)
             if command == "print" or symbol.is_argument != (command == "locals")]
    if names:
        server.write_lines([places.escaped(
            f"[Unavailable, and not optimised out: {', '.join(dict.fromkeys(names))}.]")])
