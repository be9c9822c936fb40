"""What failed, and why."""
import os
from ctypes import byref
from dataclasses import dataclass
from typing import Any, Optional

from ._native import TRUSTS, Error, Handle, library, printable, rv_error, text
from .frame import Frame, frame_of

_REDACT = 1
_ALL_RACES = 4


@dataclass(frozen=True)
class Note:
    """One moment in the program's own code, and a statement of what happened there."""

    position: int
    thread: int
    text: str
    trust: str
    is_older: bool  #: than the window, whose start is then its position
    stack: list[Frame]
    topic: Optional[str]  #: of a remark: "input", "damage", "race", "heap" or "limit"


@dataclass(frozen=True)
class Explanation:
    """`str()` gives all of it on one screen."""

    kind: str
    bucket: str  #: the same for dumps with the same cause
    failure: Note
    culprits: list[Note]  #: likeliest first
    steps: list[Note]  #: from the cause to the failure
    remarks: list[Note]
    report: str
    certainty: str  #: "seen" for a violation, "suspect" for a likely cause, or "none"

    def __str__(self) -> str:
        return self.report


def _notes(raw: Any, count: int) -> list[Note]:
    return [Note(note.position, note.tid, printable(os.fsdecode(note.text)), TRUSTS[note.trust],
                 note.is_older, [frame_of(frame) for frame in note.stack[:note.frame_count]],
                 text(note.topic))
            for note in raw[:count]]


def explanation_of(handle: Handle, redact: bool, all_races: bool) -> Explanation:
    error = rv_error()
    pointer = handle.explain(_REDACT * redact | _ALL_RACES * all_races, byref(error))
    if not pointer:
        raise Error(os.fsdecode(error.message))
    try:
        raw = pointer.contents
        return Explanation(os.fsdecode(raw.kind), os.fsdecode(raw.bucket), _notes(raw.failure, 1)[0],
                           _notes(raw.culprits, raw.culprit_count), _notes(raw.steps, raw.step_count),
                           _notes(raw.remarks, raw.remark_count), os.fsdecode(raw.report),
                           raw.certainty.decode())
    finally:
        library.rv_free_explanation(pointer)
