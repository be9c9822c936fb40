"""`past when`, `past goto` and `past bookmark`."""
import re

import gdb

from . import listing, moving, places, replay, server

ENDS = ["start", "end"]
bookmarks: dict[str, tuple[int, int]] = {}  # position and thread


def add_bookmark(name: str, position: int, tid: int) -> None:
    server.ask("mark", position)
    bookmarks[name] = position, tid


def mark_failure() -> None:
    for position, tid in server.ask("failure"):
        add_bookmark("failure", position, tid)


def move_bookmarks(moved: dict[int, int]) -> None:
    bookmarks.update({name: (moved[position], tid) for name, (position, tid) in bookmarks.items()})


replay.on_change.append(move_bookmarks)


def tell_when(argument: str) -> None:
    """Show the position, and how far back each thread goes.
Usage: past when"""
    state = server.state()
    marks = [f", bookmark {name}" for name, (position, _) in bookmarks.items() if position == state.position]
    server.write_lines([f"Position {state.position}, in a window from {state.start} to 0, "
                        f"{places.thread_name(server.current_tid())}{''.join(marks)}."])
    tell_of_reach(state.position)
    tell_of_order()


def tell_of_reach(position: int) -> None:
    age, *threads = server.ask("reach")
    lines = [f"That is about {age} before the dump."] if age and position else []
    for thread in threads:
        name = places.thread_name(thread["tid"])
        lines.append(f"The history of {name} has {thread['instructions']} instructions"
                     + (f", and goes back about {thread['age']}." if thread["age"] else "."))
    server.write_lines(lines)


def tell_of_order() -> None:
    if not server.state().order_certain:
        server.write_lines(["Here threads ran at the same time, so their order is not certain."])
    if server.state().is_guessed:
        server.write_lines(["Here the path is guessed; `past paths` lists others."])


def go_to(argument: str) -> None:
    """Go to a position, to an end of the window or to a bookmark.
Usage: past goto POSITION|start|end|BOOKMARK
Position 0 is the dump, and -1 the instruction before it."""
    if re.fullmatch(r"-?\d{1,18}", argument):
        replay.unless_ring_suffices(int(argument) >= server.state().start)
        moving.go_to(int(argument))
    elif argument in ENDS:
        replay.unless_ring_suffices(argument == "end")
        moving.go_to(server.state().start if argument == "start" else 0)
    elif argument in bookmarks:
        moving.go_to(*bookmarks[argument])
    else:
        raise gdb.GdbError(f"Give a position, such as -100, or one of: {', '.join(destinations())}.")
    tell_of_order()
    moving.show_place()


def destinations() -> list[str]:
    return [*ENDS, *bookmarks]


def bookmark(argument: str) -> None:
    """Name this position for `past goto`, or list the bookmarks.
Usage: past bookmark [NAME]"""
    if not argument:
        marks = sorted(bookmarks.items(), key=lambda mark: mark[1])
        server.write_lines([listing.margin(position) + name for name, (position, _) in marks]
                           or ["No bookmarks. `past bookmark NAME` makes one."])
    elif argument in ENDS or not re.fullmatch(r"[^\W\d][\w-]*", argument):
        raise gdb.GdbError("A bookmark's name is a word other than `start` and `end`.")
    else:
        add_bookmark(argument, server.state().position, server.current_tid())
        server.write_lines([f"Bookmark {argument} is at position {bookmarks[argument][0]}."])
