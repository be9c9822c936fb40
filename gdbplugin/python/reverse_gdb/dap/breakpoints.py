"""Breakpoints. The protocol replaces a whole group at a time: those of a file, or of a kind."""
import re
from typing import Callable

import gdb

from .. import places, server
from .protocol import Body, Refusal
from .variables import Variable, referent

ACCESSES = {"write": gdb.WP_WRITE, "read": gdb.WP_READ, "readWrite": gdb.WP_ACCESS}

Maker = Callable[[Body], gdb.Breakpoint]


def at_line(path: str) -> Maker:
    def make(wanted: Body) -> gdb.Breakpoint:
        if not 0 < int(wanted["line"]) < 1 << 31:
            raise Refusal("There is no such line.")
        return gdb.Breakpoint(source=path, line=int(wanted["line"]))
    return make


def at_function(wanted: Body) -> gdb.Breakpoint:
    return gdb.Breakpoint(function=wanted["name"])


def at_instruction(wanted: Body) -> gdb.Breakpoint:
    return gdb.Breakpoint(f"*{int(wanted['instructionReference'], 0) + int(wanted.get('offset', 0)):#x}")


def on_data(wanted: Body) -> gdb.Breakpoint:
    place = re.fullmatch(r"(0x[0-9a-f]+)/(\d+)", wanted["dataId"])
    if not place:
        raise Refusal("Its dataId did not come from dataBreakpointInfo.")
    with gdb.with_parameter("language", "c"):
        return gdb.Breakpoint(f"*(unsigned char (*)[{place[2]}]) {place[1]}", gdb.BP_WATCHPOINT,
                              ACCESSES[wanted.get("accessType", "write")])


def describe_data(variable: Variable) -> Body:
    """It is watched by its address, which stays the same outside its scope."""
    try:
        value = referent(variable.read())
        address, size = int(value.address or 0), value.type.sizeof
    except gdb.error as error:
        return {"dataId": None, "description": places.escaped(str(error))}
    if not address or not size:
        return {"dataId": None, "description": "It is not in memory here."}
    name = places.escaped(variable.expression or variable.name)
    return {"dataId": f"{address:#x}/{size}", "accessTypes": list(ACCESSES),
            "description": f"{name} ({size} bytes at {address:#x})"}


def describe(point: gdb.Breakpoint) -> Body:
    described = {"id": point.number, "verified": not point.pending}
    if point.pending:
        may_come = server.is_connected() and server.state().libraries_change
        described["message"] = ("No code is loaded there at this position." if may_come
                                else "The dump has no code there.")
    for location in point.locations[:1] if point.type == gdb.BP_BREAKPOINT else []:
        described["instructionReference"] = hex(location.address)
        if location.source:
            described["line"] = location.source[1]
    return described


class Breakpoints:
    def __init__(self) -> None:
        self.groups: dict[str, list[gdb.Breakpoint]] = {}

    def replace(self, group: str, wanted: list[Body], make: Maker) -> Body:
        for point in self.groups.get(group, []):
            if point.is_valid():
                point.delete()
        self.groups[group] = []
        return {"breakpoints": [self.add(group, each, make) for each in wanted]}

    def add(self, group: str, wanted: Body, make: Maker) -> Body:
        point = None
        try:
            point = make(wanted)
            point.condition = wanted.get("condition") or None
            point.ignore_count = max(int(wanted.get("hitCondition") or 1) - 1, 0)
        except (gdb.error, Refusal, ValueError) as error:
            if point:
                point.delete()
            return {"verified": False, "message": places.escaped(str(error))}
        self.groups[group].append(point)
        return describe(point)
