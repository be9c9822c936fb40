"""`past solve` and `past assume`: values that fit the window, where the dump does not tell them."""
import re
from typing import Any, Iterator, Optional

import gdb

from . import moving, places, replay, server, trust, unavailable, values

# Each comparison as: swaps its sides, is an order, is negated.
RELATIONS = {"==": (False, False, False), "!=": (False, False, True), "<": (False, True, False),
             ">=": (False, True, True), ">": (True, True, False), "<=": (True, True, True)}
TOKENS = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|->|<<|>>|&&|\|\||[=!<>]=|."""
WHOLE_NUMBERS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_ENUM,
                 gdb.TYPE_CODE_PTR)
LONGEST_VALUE = 4096

_assumed: list[str] = []


def write(*lines: str) -> None:
    server.write_lines(places.escaped(part) for line in lines for part in line.split("\n"))


def solve() -> Any:
    replay.unless_ring_suffices(False)
    if server.state().replay == "in use":
        raise gdb.GdbError("The run has been replayed, so there is nothing to solve for.")
    solution = server.ask("solve")[0]
    if solution["is_new"]:
        write(f"Solved positions {solution['start']} to 0. Values that were unknown now show one "
              "possibility; `set past trust inferred` hides them.",
              *["A longer window was needed, so what was assumed is forgotten."] * bool(_assumed),
              *[f"{solution['unmet']} steps disagreed with the solver's model, so it may not fit everywhere."]
              * bool(solution["unmet"]))
        _assumed.clear()
    moving.set_trust("possible")
    unavailable.refresh()
    return solution


def show(text: str, level: int) -> Optional[str]:
    shown = trust.in_frame(level, lambda: str(gdb.parse_and_eval(text)))
    return None if shown is None or values.UNAVAILABLE in shown else shown


def without_solution(text: str) -> Optional[str]:
    level = gdb.selected_frame().level()
    with trust.looking_with("inferred"):
        return show(text, level)


def operands(text: str, signed: bool = False) -> list[str]:
    """The words in which a variable lies."""
    target = values.find_target(text)
    size = gdb.parse_and_eval(text).type.sizeof
    if target.bits and target.address is not None:
        return [f"bits {8 * target.address + target.bits[0]} {target.bits[1]} {int(signed)}"]
    if target.bits:
        raise gdb.GdbError(f"`{text}` is a bit-field in a register. Name the whole register.")
    if target.address is None:
        return [f"register {target.register} {target.position} {min(size, 8)} {int(signed)}"]
    return [f"memory {target.address + offset} {min(size - offset, 8)} {int(signed)}"
            for offset in range(0, size, 8)]


def what_to_vary(text: str) -> str:
    """Where the value lies if that is certain, and otherwise everything that GDB reads to compute it."""
    try:
        value = gdb.parse_and_eval(text)
        is_string = value.type.strip_typedefs().code == gdb.TYPE_CODE_PTR and '"' in str(value)
        is_placed = value.address is None or without_solution(f"(long)&({text})")
        if is_placed and not is_string and value.type.sizeof <= LONGEST_VALUE:
            return " ".join(operands(text))
    except (gdb.error, gdb.GdbError):
        pass
    level = gdb.selected_frame().level()
    with moving.looking_with("doubt 0", "state"):
        show(text, level)
    return "shown"


def judge(text: str, shown: str, solution: Any) -> str:
    level = gdb.selected_frame().level()
    verdict = server.ask("vary", what_to_vary(text))[0]
    with moving.looking_with("state", "vary"):
        other = show(text, level) if verdict == "found" else None
    if other not in (None, shown):
        return f"It is one possibility; another is {other}." + \
            " The solver could not take the core into account." * (not solution["ends_in_core"])
    if verdict == "impossible" and not solution["unmet"]:
        return "It is the only value that fits the path and the inferred values" + \
            "".join(f", and {condition}" for condition in _assumed) + "."
    return "It is a possibility; the solver could not tell whether there is another."


def solve_expression(argument: str) -> None:
    """Find values that fit the window where the dump does not tell them, and show them from now on.
Usage: past solve [EXPRESSION]
With an expression, tell its value and whether that is the only one."""
    replay.unless_ring_suffices(False)
    if argument:
        gdb.parse_and_eval(f"sizeof({argument})")  # A mistake in it gets GDB's own message.
        if without_solution(argument):
            trust.tell_why(argument)
            return
    solution = solve()
    if not argument:
        return
    shown = show(argument, gdb.selected_frame().level())
    if shown is None:
        write(f"{argument} is unknown even so: it lies outside what was solved.")
    else:
        write(f"{argument} = {shown}", judge(argument, shown, solution))


def split(text: str, separators: Any) -> Iterator[str]:
    """The parts between separators that are outside all brackets, and those separators."""
    part, depth = "", 0
    for token in re.findall(TOKENS, text):
        depth += (token in "([") - (token in ")]")
        if depth or token not in separators:
            part += token
        else:
            yield from (part.strip(), token)
            part = ""
    yield part.strip()


def side_of(text: str) -> tuple[str, gdb.Type]:
    kind = gdb.parse_and_eval(text).type
    if kind.strip_typedefs().code not in WHOLE_NUMBERS or kind.sizeof > 8:
        raise gdb.GdbError(f"`{text}` is not an integer or a pointer.")
    if without_solution(f"(long)({text})"):
        return f"number {int(gdb.parse_and_eval(text)) % 2**64}", kind
    return operands(text, values.is_signed(kind))[0], kind


def comparison_of(text: str) -> str:
    parts = list(split(text, [*RELATIONS, "||"]))
    if len(parts) == 1:
        parts = [text[1:], "==", "0"] if text.startswith("!") else [text, "!=", "0"]
    if len(parts) != 3 or parts[1] not in RELATIONS:
        raise gdb.GdbError("Give comparisons joined by &&, such as `n > 3 && p != 0`.")
    swaps, is_order, is_negated = RELATIONS[parts[1]]
    sides = [side_of(parts[0]), side_of(parts[2])][::-1 if swaps else 1]
    signed = all(values.is_signed(kind) or kind.sizeof < 8 for _, kind in sides)
    return f"{sides[0][0]} {sides[1][0]} {int(is_order)} {int(signed)} {int(is_negated)}"


def assume(argument: str) -> None:
    """Solve the window again, so that a condition holds at this position.
Usage: past assume CONDITION
The condition is comparisons joined by &&. Each side is a variable, or something that is known.
`past assume` lists what is assumed, and `past assume nothing` forgets it."""
    if not argument:
        write(*_assumed or ["Nothing is assumed."])
        return
    solve()
    conditions = [] if argument == "nothing" else list(split(argument, ["&&"]))[::2]
    verdict = server.ask("assume", *map(comparison_of, conditions))[0]
    if verdict != "found":
        raise gdb.GdbError("No solution fits that as well, so it is not assumed." if verdict == "impossible"
                           else "The solver gave up on that, so it is not assumed.")
    _assumed[:] = [*_assumed, f"{argument} at position {server.state().position}"] if conditions else []
    moving.set_trust("possible")
    unavailable.refresh()
    write(f"Solved again, with {argument}." if conditions else "Nothing is assumed.")
