"""The plugin's part in calls of functions: see server/calling.c.

A result may point into the copy of the process, so that lasts until the command is over."""
from typing import Any

import gdb

from . import places, server

is_running = False
has_copy = False


def drop_copy() -> None:
    global has_copy
    if is_running or not server.is_connected():
        return
    has_copy = False
    if server.ask("forget-call")[0]:
        with places.same_frame():
            server.forget_values()


def drop_if_called() -> None:
    if has_copy:
        drop_copy()


def note_call(event: Any) -> None:
    global is_running, has_copy
    is_running = isinstance(event, gdb.InferiorCallPreEvent) and server.is_connected()
    has_copy |= is_running
    # No hook or prompt follows MI's commands. Elsewhere, a leftover event crashes GDB as it exits.
    if server.is_under_mi():
        gdb.post_event(drop_if_called)


def install() -> None:
    gdb.events.inferior_call.connect(note_call)
    is_old = int(gdb.VERSION.partition(".")[0].split()[-1]) < 15
    gdb.execute("set unwindonsignal on" if is_old else "set unwind-on-signal on")
