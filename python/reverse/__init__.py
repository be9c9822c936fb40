"""The past of a crashed process, from its dump.

    import reverse

    with reverse.open("crash.dump") as history:
        for call in history.calls("free"):
            print(call.position, call.thread, call.args[0], call.stack())
        print(history.at(-120).registers.rax, history.at(-120).variable("conn->len"))

A position counts steps back from the dump: 0 is the core's own state. A value is exact or inferred, and says
which. One that is unknown is None, or raises UnknownValueError where a number is needed.
"""
from ._native import Error
from .call import Call
from .explanation import Explanation, Note
from .frame import Frame, Location
from .history import Access, History, Module, Output, Path, Replay, Step, Thread, open
from .moment import Moment, Registers
from .value import Hop, UnknownValueError, Value
from .variable import Variable

__all__ = ["Access", "Call", "Error", "Explanation", "Frame", "History", "Hop", "Location", "Module",
           "Moment", "Note", "Output", "Path", "Registers", "Replay", "Step", "Thread", "UnknownValueError",
           "Value", "Variable", "open"]
