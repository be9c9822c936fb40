"""Threads, frames and disassembly."""
import itertools
import os
import re
from typing import Any, Iterator, NamedTuple, Optional

import gdb

from .. import places, server, trust, unwinder
from .protocol import Body, Refusal

LONGEST_PADDING = 64


class Frame(NamedTuple):
    tid: int
    level: Optional[int]  # None if only the path knows it

    def select(self) -> None:
        select_thread(self.tid)
        if self.level is None:
            raise Refusal("The variables of this frame are unknown.")
        gdb.execute(f"select-frame level {self.level}")


def select_thread(tid: int) -> None:
    if server.current_tid() != tid and not server.select_thread(tid):
        raise Refusal(f"There is no thread {tid} at this position.")


def name_of(thread: gdb.InferiorThread) -> str:
    own = server.text_of(lambda: thread.name or thread.details)
    return f"Thread {thread.num} {own + ' ' if own else ''}(tid {thread.ptid[1]})"


def list_threads() -> list[Body]:
    threads = sorted(gdb.selected_inferior().threads(), key=lambda thread: int(thread.num))
    return [{"id": thread.ptid[1], "name": name_of(thread)} for thread in threads]


def source_of(path: Optional[str], line: int) -> Body:
    if not path:
        return {"line": 0, "column": 0}
    where = {"path": path} if os.path.isfile(path) else {"presentationHint": "deemphasize"}
    return {"line": line, "column": 1, "source": {"name": places.escaped(os.path.basename(path)), **where}}


def source_at(place: gdb.Symtab_and_line) -> Body:
    return source_of(server.text_of(place.symtab.fullname) if place.symtab else None, place.line)


def each_frame() -> Iterator[gdb.Frame]:
    try:
        frame = gdb.newest_frame()
        while frame:
            frame.pc()
            yield frame
            frame = frame.older()
    except gdb.error:
        return


def list_frames(tid: int, count: int) -> list[tuple[Frame, Body]]:
    select_thread(tid)
    listed = [(Frame(tid, frame.level()), server.text_of(frame.name) or "??", frame.pc(),
               source_at(frame.find_sal())) for frame in itertools.islice(each_frame(), count)]
    if len(listed) < count:
        listed += [(Frame(tid, None), lost["function"], lost["pc"], source_of(lost["file"], lost["line"]))
                   for lost in unwinder.lost_frames()]
    with trust.looking_with("exact"):
        exact_count = len(list(itertools.islice(each_frame(), count)))
        exact_count += len(unwinder.lost_frames()) if exact_count < count else 0
    return [(frame, {"name": places.escaped(name) + " (inferred)" * (index >= exact_count),
                     "instructionPointerReference": hex(pc), **source})
            for index, (frame, name, pc, source) in enumerate(listed[:count])]


def decode(start: int, **extent: int) -> list[Any]:
    try:
        return list(gdb.selected_inferior().architecture().disassemble(start, **extent))
    except (gdb.error, OverflowError):
        return []


def function_before(address: int) -> Optional[int]:
    """Padding lies between functions, and has no symbol."""
    for last in range(address - 1, max(address - LONGEST_PADDING, 0), -1):
        if symbol := re.search(r"<.*?(?:\+(\d+))?>$", gdb.format_address(last)):
            return last - int(symbol[1] or 0)
    return None


def instructions_before(address: int, count: int) -> list[Any]:
    """Only the start of a function is known to be that of an instruction."""
    found: list[Any] = []
    while len(found) < count and (start := function_before(address)):
        if not (part := decode(start, end_pc=address - 1)):
            break
        found, address = part + found, start
    return found[-count:]


def disassemble(address: int, offset: int, count: int) -> list[Body]:
    """Exactly `count` instructions, as the protocol demands."""
    before = instructions_before(address, -offset) if offset < 0 else []
    found = [None] * (-offset - len(before)) + before
    while len(found) < max(offset, 0) + count and (one := decode(address, count=1)):
        found += one
        address += one[0]["length"]
    found = (found[max(offset, 0):] + [None] * count)[:count]
    return [describe_instruction(instruction) for instruction in found]


def describe_instruction(instruction: Any) -> Body:
    if not instruction:
        return {"address": "-1", "instruction": "??", "presentationHint": "invalid"}
    address = instruction["addr"]
    code = gdb.selected_inferior().read_memory(address, instruction["length"])
    source = source_at(gdb.find_pc_line(address))
    return {"address": hex(address), "instruction": places.escaped(instruction["asm"]),
            "instructionBytes": bytes(code).hex(" "),
            **({"location": source["source"], "line": source["line"]} if "source" in source else {})}
