"""The half of variables.py that runs inside GDB. It does the same to a live process and to a dump."""
import collections
import itertools
import json
import os
import re
from pathlib import Path
from typing import Any, Iterator

import gdb

Leaves = Iterator[tuple[str, str]]

PLAN = json.loads(os.environ["VARIABLES_PLAN"])
SOURCE = Path(PLAN["source"])
LINES = SOURCE.read_text().splitlines()
MOST_CHILDREN = 100
GENERAL = "rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15".split()
STACK_WORDS = range(-32, 32)
TRAP_NUMBER_OFFSET = 200  # in a ucontext_t


def unknown(path: str) -> Leaves:
    yield path, "<unavailable>"


def printed_leaves(printer: Any, path: str, depth: int) -> Leaves:
    summary = printer.to_string() if hasattr(printer, "to_string") else None
    if hasattr(summary, "value"):  # a lazy string
        summary = gdb.selected_inferior().read_memory(summary.address, min(summary.length, 200)).hex()
    # A list's printer says that it is not empty even where it cannot read the list, and fails here.
    children = list(itertools.islice(getattr(printer, "children", tuple)(), MOST_CHILDREN))
    if summary is not None:
        yield from leaves(summary, path, depth)
    for index, (_, child) in enumerate(children):
        yield from leaves(child, f"{path}[{index}]", depth)


def typed_leaves(value: gdb.Value, path: str, depth: int) -> Leaves:
    kind = value.type.strip_typedefs()
    if kind.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        yield from leaves(value.referenced_value(), path, depth)
    elif kind.code != gdb.TYPE_CODE_PTR and (printer := gdb.default_visualizer(value)):
        # GDB prints the raw members instead if any byte is unavailable, even one of padding.
        yield f"{path} as printed", str(value)
        yield from printed_leaves(printer, path, depth)
    elif kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
        for index, field in enumerate(kind.fields()):
            if hasattr(field, "bitpos"):
                yield from leaves(value[field], f"{path}.{field.name or index}", depth)
    elif kind.code == gdb.TYPE_CODE_ARRAY:
        for index in range(min(kind.range()[1] + 1, MOST_CHILDREN)):
            yield from leaves(value[index], f"{path}[{index}]", depth)
    elif kind.code == gdb.TYPE_CODE_PTR:
        yield path, value.format_string(format="x")
        target = kind.target().strip_typedefs()
        if depth and int(value) and target.code not in (gdb.TYPE_CODE_VOID, gdb.TYPE_CODE_FUNC):
            yield from leaves(value.dereference(), f"{path}->", depth - 1)
            if target.sizeof == 1 and target.code == gdb.TYPE_CODE_INT:
                yield f"{path} as a string", str(value)
    else:
        yield path + " (float)" * (kind.code in (gdb.TYPE_CODE_FLT, gdb.TYPE_CODE_COMPLEX)), str(value)


def leaves(value: Any, path: str = "", depth: int = 1) -> Leaves:
    """Each scalar that `print` shows of the value, and of what its pointers point to."""
    try:
        if isinstance(value, gdb.Value):
            yield from typed_leaves(value, path, depth)
        else:
            yield path, str(value)
    except (gdb.error, ValueError, RuntimeError):
        yield from unknown(path + " and the rest")


def evaluated(expression: str) -> dict[str, str]:
    try:
        return dict(leaves(gdb.parse_and_eval(expression)))
    except gdb.error:
        return dict(unknown(""))


def frames() -> Iterator[gdb.Frame]:
    frame = gdb.newest_frame()
    try:
        while frame and frame.pc():
            yield frame
            frame = frame.older()
    except gdb.error:
        return


def describe(frame: gdb.Frame) -> str:
    """Reverse makes up names for stripped functions, where GDB has none."""
    return f"{frame.function()} {frame.pc():#x}"


def is_ours(frame: gdb.Frame) -> bool:
    table = frame.find_sal().symtab
    return bool(table) and Path(table.filename).name == SOURCE.name


def variables_of(frame: gdb.Frame) -> Iterator[gdb.Symbol]:
    """Leaves out those that are declared further down, which hold whatever was on the stack."""
    line, block = frame.find_sal().line, frame.block()
    while block:
        yield from (each for each in block
                    if each.is_argument or each.is_variable and each.needs_frame and 0 < each.line < line)
        block = None if block.function else block.superblock


def source_values() -> Iterator[tuple[str, dict[str, str]]]:
    stack = list(frames())
    yield "backtrace", {f"#{level}": describe(frame) for level, frame in enumerate(stack)}
    for level, frame in list(enumerate(stack))[:2]:
        for symbol in variables_of(frame) if is_ours(frame) else ():
            try:
                found = dict(leaves(symbol.value(frame)))
            except gdb.error:
                found = dict(unknown(""))
            yield f"{'argument' if symbol.is_argument else 'local'} {symbol.name} #{level}", found
    # Another thread may be changing any global but those that this line uses.
    line = stack[0].find_sal().line
    nearby = LINES[line - 1:line] if PLAN["has_threads"] else LINES[max(line - 6, 0):line + 5]
    for name in sorted(set(re.findall(r"\w+", " ".join(nearby))) & set(PLAN["globals"])):
        yield f"global {name}", evaluated(f"'{SOURCE.name}'::{name}")


def machine_values() -> Iterator[tuple[str, dict[str, str]]]:
    for name in GENERAL:
        yield f"register {name}", evaluated(f"(long)${name}")
    for number in range(16):
        yield f"vector {number}", evaluated(f"${PLAN['vectors']}{number}.v{PLAN['lanes']}_int64")
    for name in ("mxcsr", "fctrl"):
        yield f"control {name}", evaluated(f"(int)${name}")
    for name in ("fstat", "ftag", *(f"st{number}" for number in range(8))):
        yield f"x87 {name}", evaluated(f"${name}")
    # In a live run, a signal's frame has the number of the trap by which GDB itself last stopped the thread.
    traps = [int(frame.read_register("rsp")) + TRAP_NUMBER_OFFSET for frame in frames()
             if frame.type() == gdb.SIGTRAMP_FRAME and PLAN["is_live"]]
    for word in STACK_WORDS:
        if not traps or int(gdb.parse_and_eval("$rsp")) + 8 * word not in traps:
            yield f"memory rsp{word * 8:+}", evaluated(f"((long *)$rsp)[{word}]")


def set_breakpoints() -> None:
    table = gdb.lookup_global_symbol("main").symtab.linetable()
    for line in sorted(table.source_lines())[::PLAN["every"]]:
        gdb.Breakpoint(f"{SOURCE.name}:{line}")


def observe() -> dict[str, Any]:
    """Runs to the crash. A stop is named by its thread, its address, and how often the thread came there."""
    events: list[gdb.StopEvent] = []
    gdb.events.stop.connect(events.append)
    hits: collections.Counter[tuple[int, int]] = collections.Counter()
    stops: dict[int, dict[str, Any]] = collections.defaultdict(dict)
    while True:
        gdb.execute("continue", to_string=True)
        frame, tid = gdb.newest_frame(), gdb.selected_thread().ptid[1]
        if not isinstance(event := events.pop(), gdb.BreakpointEvent):
            if frame.name() == "crash":
                break
            continue
        hits[tid, frame.pc()] += 1
        hit = hits[tid, frame.pc()]
        if hit >= max(PLAN["hits"]) and not PLAN["has_threads"]:
            for location in (each for point in event.breakpoints for each in point.locations):
                location.enabled &= location.address != frame.pc()
        if hit in PLAN["hits"]:
            if not PLAN["is_live"]:
                gdb.prompt_hook("")  # As between a user's commands.
            values = itertools.chain(source_values(), machine_values() if PLAN["machine"] else ())
            stops[tid][f"{SOURCE.name}:{frame.find_sal().line} at {frame.pc():#x}, hit {hit}"] = dict(values)
    in_order_of_birth = sorted(stops, key=lambda each: int((each - tid) % 2**22))
    return {f"thread {number}, {name}": values for number, each in enumerate(in_order_of_birth, 1)
            for name, values in stops[each].items()}


def start_live() -> None:
    for command in ("set startup-with-shell off", "unset environment", "handle SIGUSR1 nostop noprint",
                    "set displaced-stepping off",  # In GDB 13 it can crash a program that has threads.
                    *(f"set environment {name}={value}" for name, value in PLAN["environment"].items()),
                    "starti"):
        gdb.execute(command)
    # The stack protector's word comes from here. No byte of it may be the same in both live runs by chance.
    address = re.findall(r"AT_RANDOM.* (0x\w+)", gdb.execute("info auxv", to_string=True))[0]
    gdb.selected_inferior().write_memory(int(address, 16), bytes([PLAN["random_byte"]] * 16))


def main() -> None:
    if PLAN["is_live"]:
        start_live()
    gdb.execute("tbreak observe_from_here")
    gdb.execute("continue" if PLAN["is_live"] else "reverse-continue")
    if gdb.newest_frame().name() != "observe_from_here":
        raise gdb.GdbError("the window does not reach back to observe_from_here")
    set_breakpoints()
    Path(PLAN["output"]).write_text(json.dumps(observe()))


main()
