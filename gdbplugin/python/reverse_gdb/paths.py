"""`past paths`, for a core without a trace."""
import re
from typing import Any

import gdb

from . import moving, navigation, places, server


def describe(number: int, path: Any) -> str:
    text = f"{'*' if path['is_chosen'] else ' '} {number:<3}{path['length']:>6} instructions"
    if not path["via"]:
        return text + ", the likeliest"
    return f"{text}; joins path 1 for its last {path['shared']}, from {places.name_location(path['via'])}"


def switch_to(number: int, paths: list[Any]) -> None:
    """Stays at the position if the two paths share it, and otherwise goes to where they part."""
    shared = min(path["shared"] for path in paths if path["is_chosen"] or path is paths[number - 1])
    if len(gdb.selected_inferior().threads()) > 1:
        shared = paths[0]["certain"]  # Other threads' steps lie among the earlier positions.
    position = max(server.state().position, -shared)
    server.ask("follow", number - 1)
    for name in [name for name, (marked, _) in navigation.bookmarks.items() if marked < -shared]:
        del navigation.bookmarks[name]
    moving.go_to(position)
    server.write_lines([f"Following path {number}, at position {position}."])
    moving.show_place()


def choose_path(argument: str) -> None:
    """List the paths that fit a core without a trace, or follow another one.
Usage: past paths [NUMBER]
The instructions that all of them share are certain, and the others are guessed."""
    paths = server.ask("paths")
    if not paths:
        raise gdb.GdbError("This dump's path was recorded, so there is no other.")
    if not argument:
        server.write_lines([f"Instructions that are certain: the last {paths[0]['certain']}. "
                            "The earlier ones are guessed.",
                            *(describe(number, path) for number, path in enumerate(paths, 1)),
                            *["`--search-time SECONDS` looks further."] * paths[0]["may_improve"]])
    elif re.fullmatch(r"[0-9]{1,4}", argument) and 1 <= int(argument) <= len(paths):
        switch_to(int(argument), paths)
    else:
        raise gdb.GdbError(f"Give a number from 1 to {len(paths)}.")
