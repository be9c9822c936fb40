#!/usr/bin/env python3
"""How long GDB takes to answer, against the same GDB on the plain core and on the live program.

Times are the CPU time of GDB and all that it starts. Prints Markdown tables. GDB sources this file too, for
the functions that run inside it."""
import argparse
import importlib
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

STEPS = 25
CASES = ["yasm-size", "perl-sort-undef", "python-call-null", "cmake-uncaught-stoi"]
MOVES = ["stepi", "step", "next"]
MILLION = 1_000_000
SOURCES: dict[str, list[str]] = {"replay": [], "ring": ["--no-replay"]}


def cpu_milliseconds(pid: int = 0) -> float:
    """Of a process, by default this one, and of its descendants, living or not."""
    folder = Path("/proc", str(pid := pid or os.getpid()))
    try:
        own = time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid gives it
        ticks = sum(map(int, (folder / "stat").read_text().rpartition(")")[2].split()[13:15]))
        children = [child for path in folder.glob("task/*/children") for child in path.read_text().split()]
    except OSError:
        return 0
    return 1000 * (own + ticks / os.sysconf("SC_CLK_TCK")) + sum(map(cpu_milliseconds, map(int, children)))


def timed(command: str) -> float:
    start = cpu_milliseconds()
    importlib.import_module("gdb").execute(command, to_string=True)
    return cpu_milliseconds() - start


def measure_past() -> dict[str, Any]:
    figures: dict[str, Any] = {}
    state = importlib.import_module("reverse_gdb.server").state
    oldest = max(state().start, -MILLION - 1000)
    timed(f"past goto {oldest}")
    for move in MOVES:
        # From evenly spread positions, since a run of `next` soon climbs out of the window.
        times = []
        for index in range(STEPS):
            timed(f"past goto {-1000 + index * oldest // (2 * STEPS)}")
            times.append(timed("reverse-" + move))
        figures[move] = times
    timed(f"past goto {oldest}")
    timed("break *1")
    figures["continue"] = timed("continue") * MILLION / -oldest
    return figures


def measure_live() -> dict[str, Any]:
    timed("tbreak insert")
    timed("run")
    return {move: [timed(move) for _ in range(STEPS)] for move in MOVES}


def measure_condition(start: str, move: str, first: int, hits: int) -> float:
    """Microseconds for each false hit. A first move, of ten hits, leaves out what is paid only once."""
    sign = -1 if move == "continue" else 1
    timed(start)
    timed(f"tbreak add if left == {first + sign * 10}")
    timed(move)
    timed(f"tbreak add if left == {first + sign * (10 + hits)}")
    taken = timed(move)
    assert importlib.import_module("gdb").parse_and_eval("left") == first + sign * (10 + hits)
    return 1000 * taken / hits


def in_gdb(launcher: list[Any], call: str, folder: Path) -> Any:
    commands = ["-ex", f"source {Path(sys.argv[0]).resolve()}", "-ex",
                f"python print('figures', json.dumps({call}))"]
    shown = subprocess.run([*map(str, launcher), "-nx", "-batch", *commands], cwd=folder, text=True,
                           capture_output=True, errors="replace")
    if "figures " not in shown.stdout:
        sys.exit(shown.stdout + shown.stderr)
    return json.loads(shown.stdout.rpartition("figures ")[2].splitlines()[0])


def spread(times: list[float]) -> str:
    return f"{statistics.median(times):.1f} / {max(times):.0f}"


def report(name: str, command: list[str], folder: Path, reverse: Path, gdb: str) -> None:
    subprocess.run([str(reverse), "record", "-o", "a.dump", "--", *command], cwd=folder, capture_output=True)
    core = in_gdb([gdb, shutil.which(command[0]), "a.dump"], "cpu_milliseconds()", folder)
    for source, flags in SOURCES.items():
        launcher = [reverse, "gdb", "a.dump", *flags]
        prompt, past = in_gdb(launcher, "[cpu_milliseconds(), measure_past()]", folder)
        print(f"| {name} | {source} | {prompt:.0f} ({prompt / core:.1f}×) | "
              + " | ".join(spread(past[move]) for move in MOVES) + f" | {past['continue']:.0f} |", flush=True)


def report_conditions(program: Path, reverse: Path, gdb: str) -> None:
    calls, folder = MILLION + 100, program.parent
    subprocess.run([str(reverse), "record", "-o", "a.dump", "--", str(program), str(calls)], cwd=folder,
                   capture_output=True)
    past: list[Any] = [reverse, "gdb", "a.dump"]
    ways = {"Live GDB": ([gdb, program], (f"starti {calls}", "continue", calls, 5000)),
            "Replay, forwards": (past, ("past goto start", "continue", calls, MILLION)),
            "Replay, backwards": (past, ("past goto end", "reverse-continue", 0, MILLION)),
            "Ring, backwards": ([*past, "--no-replay"], ("past goto end", "reverse-continue", 0, 50000))}
    print("\n| Where | False hits | µs for each | Times as fast as live |\n|---|---|---|---|")
    live = 0.0
    for way, (launcher, arguments) in ways.items():
        each = in_gdb(launcher, f"measure_condition{arguments}", folder)
        live = live or each
        print(f"| {way} | {arguments[-1]:,} | {each:.3g} | {live / each:,.0f} |", flush=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    root = Path(__file__).resolve().parent.parent
    reverse = Path(os.environ.get("REVERSE_BUILD", root / "build")).resolve() / "cli" / "reverse"
    gdb = os.environ.get("GDB", "gdb")
    print("| Program | History | Prompt (× plain core) | `stepi` | `step` | `next` | Continue over 1M |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as name:
        for level in ("-O0", "-O2"):
            (folder := Path(name, level[1:])).mkdir()
            subprocess.run(["gcc", "-g", level, "-o", folder / "tree", root / "bench/programs/tree.c"],
                           check=True)
            report(f"tree.c {level}", [str(folder / "tree")], folder, reverse, gdb)
            live = in_gdb([gdb, folder / "tree"], "measure_live()", folder)
            moves = " | ".join(spread(live[move]) for move in MOVES)
            print(f"| tree.c {level} | live, forwards | | {moves} | |")
        for case in CASES:
            folder = shutil.copytree(root / "testdata" / "crashes" / case, Path(name, case))
            command = shlex.split((folder / "cmd").read_text())
            if shutil.which(command[0]):
                report(case, command, folder, reverse, gdb)
        calls = Path(name, "calls")
        subprocess.run(["gcc", "-g", "-o", calls, root / "bench/programs/calls.c"], check=True)
        report_conditions(calls, reverse, gdb)


if __name__ == "__main__" and "gdb" not in sys.modules:
    main()
