"""Pretty-printers for values with unknown bytes, such as those behind the end of a short std::string.

GDB skips the printer of such a value, though the printer may need none of them."""
import contextlib
import itertools
from typing import Any, Optional

import gdb

from . import omitted, places, server, unavailable, values

DEEPEST, MOST_VALUES = 8, 1000


class Rendering:
    def __init__(self) -> None:
        self.room = MOST_VALUES
        self.has_gained = False

    def parts(self, named: Any, depth: int) -> str:
        texts = [(f"{name} = " if name else "") + self.render(part, depth + 1)
                 for name, part in itertools.islice(named, max(self.room, 0))]
        return "{" + ", ".join(texts) + "..." * (self.room <= 0) + "}"

    def by_printer(self, printer: Any, depth: int) -> str:
        title = printer.to_string() if hasattr(printer, "to_string") else None
        if hasattr(title, "value"):
            title = title.value().format_string(address=False) if title.length else '""'
        texts = [] if title is None else [title if isinstance(title, str) else self.render(title, depth + 1)]
        if hasattr(printer, "children"):
            is_listed = hasattr(printer, "display_hint") and printer.display_hint() in ("array", "map")
            named = ((not is_listed and name, part) for name, part in printer.children())
            texts.append(self.parts(named, depth))
        return " = ".join(texts)

    def render(self, given: Any, depth: int = 0) -> str:
        self.room -= 1
        value = gdb.Value(given)
        if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
            value = value.referenced_value()
        kind, plain = value.type.strip_typedefs(), str(value.format_string(pretty_structs=False))
        if values.UNAVAILABLE not in plain or depth == DEEPEST:
            return plain
        with contextlib.suppress(gdb.error):
            if printer := gdb.default_visualizer(value):
                text = self.by_printer(printer, depth)
                self.has_gained |= text.count(values.UNAVAILABLE) < plain.count(values.UNAVAILABLE)
                return text
        if kind.code == gdb.TYPE_CODE_STRUCT:
            return self.parts(((field.name, value[field]) for field in values.members(kind)), depth)
        if kind.code == gdb.TYPE_CODE_ARRAY and kind.target().strip_typedefs().code == gdb.TYPE_CODE_STRUCT:
            return self.parts((("", value[index]) for index in range(kind.range()[1] + 1)), depth)
        return plain


def better_text(value: gdb.Value) -> Optional[str]:
    """None if GDB's own is as good."""
    rendering = Rendering()
    with contextlib.suppress(gdb.error, UnicodeError):
        text = rendering.render(value) if unavailable.is_in_use() else ""
        return places.escaped(text) if rendering.has_gained else None
    return None


def tell_after(command: str) -> None:
    if not unavailable.is_in_use() or gdb.selected_frame().language() == "c":
        return
    named = []
    with contextlib.suppress(gdb.error):
        if command == "print":
            named = [(f"${gdb.history_count()}", gdb.history(0))]
        elif command in ("locals", "args"):
            frame = gdb.selected_frame()
            named = [(symbol.print_name, symbol.value(frame))
                     for symbol in itertools.chain(*omitted.blocks_of(frame))
                     if (symbol.is_argument if command == "args" else symbol.is_variable)]
    for name, value in named:
        if text := better_text(value):
            server.write_lines([f"[Pretty-printed, {places.escaped(name)} = {text}]"])
