"""`past writes` and `past last`."""
import re
from typing import Any, Optional

import gdb

from . import listing, moving, places, replay, server, values


class Search:
    def __init__(self, target: values.Target) -> None:
        self.target = target
        self.unplaced = 0  # the writes of unknown address that were passed
        self.is_in_frame = bool(target.register and target.is_variable)

    def find(self, direction: int, limit: int) -> list[Any]:
        target = self.target
        if target.register:
            return server.ask("register-writes", direction, limit, target.tid, target.position,
                              int(target.is_variable), target.register)
        found = server.ask("writes", direction, limit, target.tid, target.address, target.size,
                           target.mask if target.bits else 0)
        self.unplaced += found[-1]["unplaced"]
        self.is_in_frame |= found[-1]["is_in_frame"]
        return found[:-1]

    def none_found(self, what: str) -> str:
        scope = "since its frame began; `past origin` looks further" if self.is_in_frame else "in the window"
        return f"No {what} to {self.target} was found {scope}."

    def doubts(self) -> list[str]:
        note = f"Writes of unknown address in that stretch, which may have hit it too: {self.unplaced}."
        return [note] if self.unplaced else []

    def change(self, write: Any) -> str:
        address, whole = self.target.address, self.target.type
        if self.target.bits:
            words = [write["old"], write["new"]] if address is None else \
                [server.ask("read-bits", write["position"] + after, address)[0] for after in (0, 1)]
            return " -> ".join(values.format_bit_field(word, self.target) for word in words)
        if address is None:
            name, kind, old, new = "", whole, write["old"], write["new"]
        else:
            start, end = write["start"] - address, write["end"] - address
            name, kind, offset = values.narrow(whole, max(start, 0), min(end, whole.sizeof))
            old, new = (server.ask("read", write["position"] + after, address + offset, kind.sizeof)[0]
                        for after in (0, 1))
            # Memory may be unknown just after a store of a known value, if another thread was near.
            stored = write["stored"]["trust"]
            if (offset, kind.sizeof) == (start, len(stored)) and all(stored):
                new = write["stored"]
        texts = places.escaped(name), values.format_bytes(old, kind), "->", values.format_bytes(new, kind)
        return " ".join(texts).lstrip()

    def describe(self, write: Any) -> str:
        return listing.row(write, f"{self.change(write)}  in {places.own_line(write)}", {
            "address inferred": not write.get("address_exact", True),
            listing.UNCERTAIN_ORDER: not write["order_certain"]})


def list_writes(argument: str) -> None:
    """List the writes to a variable, with old value, new value, thread and line.
Usage: past writes [-all] EXPRESSION
The nearest 50 each way in time are listed, unless -all is given."""
    options, text = listing.split_options(argument, "-all")
    replay.unless_ring_suffices(False)
    search = Search(values.find_target(text))
    nearest = listing.Nearest(search.find, "-all" in options)
    server.write_lines([f"Writes to {search.target}:" if nearest.rows else search.none_found("write")])
    nearest.show(search.describe, "past writes")
    server.write_lines(search.doubts())


# With the position at which it stopped. The expression may mean something else there, or nothing.
_followed: Optional[values.Target] = None


def go_to_last(argument: str) -> None:
    """Go back to the previous write to a variable. Enter goes on to the one before.
Usage: past last [EXPRESSION]
It stops just before the write, in the thread that made it, even if the value stayed the same."""
    global _followed
    if _followed and argument in ("", _followed.text) and _followed.position == server.state().position:
        search = Search(_followed)
    else:
        search = Search(values.find_target(argument))
    found = search.find(listing.BACKWARD, 1)
    replay.unless_ring_suffices(bool(found) and not search.unplaced and found[0].get("address_exact", True)
                                and not re.search("unavailable|inferred", search.change(found[0])))
    if not found:
        raise gdb.GdbError(" ".join([search.none_found("earlier write"), *search.doubts()]))
    moving.go_to(found[0]["position"])
    _followed = search.target._replace(position=found[0]["position"])
    server.write_lines([f"Write to {search.target}:", search.describe(found[0]), *search.doubts()])
    moving.show_place()
