"""`past why`. The protocol cannot mark a value, so it is evaluated again while the server hides things."""
import contextlib
from typing import Callable, Iterator, Optional, TypeVar

import gdb

from . import moving, omitted, places, server, values

Result = TypeVar("Result")


@contextlib.contextmanager
def looking_with(trust: str) -> Iterator[None]:
    with moving.looking_with(f"trust {trust}", f"trust {server.state().trust}"):
        yield


def in_frame(level: int, look: Callable[[], Result]) -> Optional[Result]:
    """None if the frame itself is hidden, or what is looked at."""
    try:
        gdb.execute(f"select-frame level {level}")
        return look()
    except gdb.error:
        return None


def needed_assumptions(look: Callable[[], Optional[str]], shown: str) -> list[str]:
    with moving.looking_with("doubt 0", "doubt 0"):
        look()
        candidates = server.ask("assumptions")
    needed = []
    for candidate in candidates:
        with moving.looking_with(f"doubt {candidate['id']}", "doubt 0"):
            if look() != shown and candidate["text"] not in needed:
                needed.append(candidate["text"])
    return needed


def known_bit_field(text: str) -> Optional[str]:
    with contextlib.suppress(gdb.error, gdb.GdbError):
        target = values.find_target(text)
        if target.bits and target.address is not None:
            word = server.ask("read-bits", server.state().position, target.address)[0]
            shown = values.format_bit_field(word, target)
            return None if shown == values.UNAVAILABLE else shown
    return None


def tell_why(argument: str) -> None:
    """Tell whether a value is exact, or which assumption it rests on.
Usage: past why EXPRESSION"""
    if not argument:
        raise gdb.GdbError("Name an expression.")
    level = gdb.selected_frame().level()

    def look() -> Optional[str]:
        return in_frame(level, lambda: str(gdb.parse_and_eval(argument)))

    with looking_with("exact"):
        exact = look()
    with looking_with("inferred"):
        shown = look()
        if shown is None:
            gdb.parse_and_eval(f"sizeof({argument})")  # A mistake in it gets GDB's own message.
        needed = needed_assumptions(look, shown) if shown and shown != exact else []
    if server.state().trust == "possible" and (solved := look()) not in (None, shown):
        lines = [f"{argument} = {solved}", "It is a possibility that the solver found, and not a fact."]
    elif shown in (None, values.UNAVAILABLE) and (field := known_bit_field(argument)):
        lines = [f"{argument} = {field}", "GDB cannot show it, since other bits of its bytes are unknown."]
    elif shown in (None, values.UNAVAILABLE) or omitted.is_among_them(argument):
        lines = [f"{argument} is unknown: nothing in the dump tells its value at this position."]
    elif shown == omitted.OPTIMISED_OUT:
        lines = [f"{argument} is optimised out here."]
    elif shown == exact:
        lines = [f"{argument} = {shown}", "What is known of it is exact." if values.UNAVAILABLE in str(shown)
                 else "It is exact: it follows from the dump."]
    else:
        lines = [f"{argument} = {shown}", "It is inferred. It rests on the assumption that",
                 *(f"  - {text}" for text in needed or ["the unwind tables give the right frame"])]
    server.write_lines(places.escaped(part) for line in lines for part in line.split("\n"))
