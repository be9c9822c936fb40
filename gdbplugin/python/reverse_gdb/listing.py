"""Lists of things that happened: one a line, oldest first, with position and thread."""
from typing import Any, Callable

import gdb

from . import places, server

BACKWARD, FORWARD = 0, 1
LISTED_EACH_WAY = 50
UNCERTAIN_ORDER = "order among threads not certain"


def split_options(argument: str, *known: str) -> tuple[list[str], str]:
    options = []
    while (first := argument.partition(" ")[0]) in known:
        options.append(first)
        argument = argument.removeprefix(first).strip()
    return options, argument


def margin(text: object) -> str:
    """Wide enough for any position."""
    return f"{text:>{max(8, len(str(server.state().start)))}}  "


def row(event: Any, text: str, remarks: dict[str, bool]) -> str:
    remarks = {**remarks, "guessed": event["position"] < server.state().first_certain}
    return (f"{margin(event['position'])}{places.thread_name(event['tid'])}  {text}"
            + "".join(f"  [{remark}]" for remark, holds in remarks.items() if holds))


class Nearest:
    """The events around the current position. `find` takes a direction and a limit."""

    def __init__(self, find: Callable[[int, int], list[Any]], wants_all: bool) -> None:
        limit = 2**32 if wants_all else LISTED_EACH_WAY
        earlier, later = find(BACKWARD, limit + 1), find(FORWARD, limit + 1)
        self.rows = sorted(earlier[:limit][::-1] + later[:limit], key=lambda event: int(event["position"]))
        now = server.state().position
        self.earlier = [event for event in self.rows if event["position"] < now]
        self.later = self.rows[len(self.earlier):]
        self.is_cut = len(earlier) > limit, len(later) > limit

    def show(self, describe: Callable[[Any], str], command: str) -> None:
        rest = [f"{margin('...')}`{command} -all` lists the rest"]
        server.write_lines(rest * self.is_cut[0])
        server.write_lines(map(describe, self.earlier))
        if self.later:
            gdb.write(f"{margin(server.state().position)}you are here\n")
        server.write_lines(map(describe, self.later))
        server.write_lines(rest * self.is_cut[1])
