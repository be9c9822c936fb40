#!/usr/bin/env python3
"""How often `explain` finds one-line slips in Debian's projects: explain_slips.py [--only PATTERN] [--peers]

Slips are tried in a seeded order until a project has --cases that die of a signal at -O2. They are kept in
--folder, so a second run only explains. --list prints each case of the projects that may be looked at.
"""
import argparse
import json
import os
import re
import signal
import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from slips import fixes, projects
from slips.slips import Builder, Slip

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("REVERSE_BUILD", ROOT / "build")).resolve()
REVERSE = BUILD / "cli" / "reverse"
CRASHES = {-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGILL}
MOST_TRIES = 120
FIRST_REAL_CASE = 1000
NEAR = 3  # lines
SHOWN_CULPRITS, SHOWN_STEPS = 4, 9
CHAOS = ["--threads=chaos", "--repeat=12", "--timeout=5"]
# Each further run of a case has another heap, so that its bug may fail in another way.
HEAPS = ["", "glibc.malloc.tcache_count=0", "glibc.malloc.perturb=165"]

UNSEEN = [project for project in projects.UNSEEN + projects.SUBSTITUTES if project not in projects.SEEN_LATER]
GROUPS = [(title, project) for title, group in [
    ("Seen", projects.SEEN + projects.ALSO_SEEN + projects.SEEN_LATER + projects.SECOND_ROUND),
    ("An extension of CPython", [projects.EXTENSION]),
    ("Unseen, first round", UNSEEN), ("Third round", projects.THIRD_ROUND),
    ("Unseen, last round", projects.LAST_ROUND),
] for project in group]


class Frame(NamedTuple):
    function: str
    file: str
    line: int


Stack = list[Frame]


def fails(builder: Builder, slip: Slip, number: int) -> bool:
    """Most slips do no harm, which is quicker seen without optimising."""
    program = builder.root / f"case{number}"
    if builder.project.is_threaded:
        return builder.build(program, "-g -O2", slip) and record(builder, number, Path(f"{program}.0.dump"))
    return all(builder.build(program, flags, slip) and builder.run(program).returncode in CRASHES
               for flags in ("-O0", "-g -O2"))


def find_cases(builder: Builder, wanted: int) -> list[Slip]:
    kept, cases = builder.root / "cases.json", list[Slip]()
    if kept.exists():
        return [Slip(*case) for case in json.loads(kept.read_text())][:wanted]
    for slip in builder.candidates()[:MOST_TRIES]:
        is_new = all(case[1:3] != slip[1:3] for case in cases)
        if len(cases) < wanted and is_new and fails(builder, slip, len(cases)):
            cases.append(slip)
    kept.write_text(json.dumps(cases))
    return cases


def record(builder: Builder, number: int, dump: Path, run: int = 0) -> bool:
    flags = [*CHAOS, f"--seed={100 * run + 1}"] if builder.project.is_threaded else []
    if not dump.exists():
        builder.run("env", f"GLIBC_TUNABLES={HEAPS[run % len(HEAPS)]}", REVERSE, "record", *flags, "-o", dump,
                    "--", builder.root / f"case{number}", seconds=20)
    return dump.exists()


def stack_of(note: dict[str, Any]) -> Stack:
    return [Frame(frame["function"] or "", frame["file"] or "", frame["line"] or 0)
            for frame in note["stack"] if frame["own"]]


def stacks_in(text: str, builder: Builder) -> list[Stack]:
    """Those of the first report of AddressSanitizer or Valgrind, with only the project's frames."""
    names = {Path(source).name for source in builder.sources + builder.drivers}
    frame = r"(?:in |: )([^\s(]+).*?([\w.+-]+):(\d+)"
    stacks = re.split(r"#0 |==\s+at ", text)[1:]
    return [[Frame(function, file, int(line)) for function, file, line in re.findall(frame, stack)
             if file in names] for stack in stacks]


def sanitized(builder: Builder, slip: Slip) -> list[Stack]:
    program = builder.root / "sanitized"
    builder.build(program, "-g -O1 -fsanitize=address", slip)
    return stacks_in(builder.run("env", "ASAN_OPTIONS=detect_leaks=0", program, seconds=5).stderr, builder)


def under_valgrind(builder: Builder, number: int) -> list[Stack]:
    return stacks_in(builder.run("valgrind", "-q", "--exit-on-first-error=yes", "--error-exitcode=1",
                                 "--track-origins=yes", builder.root / f"case{number}", seconds=60).stderr,
                     builder)


def names_function(stacks: list[Stack], slip: Slip) -> bool:
    return any(re.split(r"[(.]", frame.function)[0].split("::")[-1] == slip.function.split("::")[-1]
               for stack in stacks for frame in stack[:3])


def is_near(stack: Stack, slip: Slip) -> bool:
    return any(Path(frame.file).name == Path(slip.file).name and abs(frame.line - slip.line) <= NEAR
               for frame in stack[:1])


class Tally:
    def __init__(self) -> None:
        self.scores: dict[str, list[tuple[bool, bool]]] = defaultdict(list)
        self.confident: list[bool] = []
        self.seconds: list[float] = []
        self.buckets: dict[tuple[str, int], set[str]] = defaultdict(set)

    def add(self, tool: str, stacks: list[Stack], slip: Slip) -> None:
        self.scores[tool].append((names_function(stacks, slip), bool(stacks) and is_near(stacks[0], slip)))

    def show(self, title: str) -> None:
        for tool, scores in self.scores.items():
            shares = [f"{100 * statistics.mean(column):.0f}%" for column in zip(*scores)]
            print(f"| {title}, {len(scores)} cases | {tool} | {' | '.join(shares)} |")

    def sum_up(self, title: str) -> None:
        owners = [(case[0], bucket) for case, buckets in self.buckets.items() for bucket in buckets]
        print(f"\n{title}: {self.confident.count(False)} of {len(self.confident)} confident answers miss the "
              f"function. The median takes {statistics.median(self.seconds):.1f} s, and the longest "
              f"{max(self.seconds):.1f} s. {len(owners) / len(self.buckets):.2f} buckets a bug, and "
              f"{len({owner for owner in owners if owners.count(owner) > 1})} mixed.")


def judge(builder: Builder, number: int, slip: Slip, tally: Tally, options: argparse.Namespace) -> str:
    reports = []
    for run in range(options.runs):
        if record(builder, number, dump := builder.root / f"case{number}.{run}.dump", run):
            start = time.monotonic()
            reports.append(json.loads(subprocess.check_output([REVERSE, "explain", "--json", dump])))
            tally.seconds.append(time.monotonic() - start)
            tally.buckets[builder.project.package, number].add(reports[-1]["bucket"])
    if not reports:
        return "it does not fail when it is recorded"
    report = reports[0]
    stacks = [stack_of(note) for note in report["culprits"][:SHOWN_CULPRITS] + report["steps"][:SHOWN_STEPS]
              + [report["failure"]]]
    tally.add("`explain`", stacks, slip)
    tally.add("The crash's backtrace", stacks[-1:], slip)
    if report.get("certainty") == "seen":
        tally.confident.append(names_function(stacks, slip))
    if options.peers:
        tally.add("AddressSanitizer", sanitized(builder, slip), slip)
        tally.add("Valgrind", under_valgrind(builder, number), slip)
    named, near = tally.scores["`explain`"][-1]
    return (f"{'near' if near else 'named' if named else 'MISSED'}, {report.get('certainty')} "
            f"{report['kind']} in {' | '.join(sorted({each['bucket'] for each in reports}))}, "
            f"{tally.seconds[-1]:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for the names of packages")
    parser.add_argument("--cases", type=int, default=11)
    parser.add_argument("--runs", type=int, default=1, help="of each case, to count its buckets")
    parser.add_argument("--peers", action="store_true", help="also AddressSanitizer and Valgrind")
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--folder", type=Path, default=BUILD / "slips")
    options = parser.parse_args()
    tallies: dict[str, Tally] = defaultdict(Tally)
    for title, project in GROUPS:
        if not re.search(options.only, project.package):
            continue
        builder = Builder(project, projects.fetch(project, options.folder.resolve()))
        for number, slip in enumerate(find_cases(builder, options.cases)):
            verdict = judge(builder, number, slip, tallies[title], options)
            if options.list and "Unseen" not in title:
                print(f"{project.package} {number}: {slip.kind} at {slip.file}:{slip.line} in "
                      f"{slip.function}: {verdict}", flush=True)
    for number, fix in enumerate(fixes.FIXES, FIRST_REAL_CASE):
        if re.search(options.only, f"{fix.package} real"):
            builder, slip = fixes.take_back(fix, f"case{number}", options.folder.resolve())
            verdict = judge(builder, number, slip, tallies["Real"], options)
            if options.list:
                print(f"{fix.package}: the fix in {fix.function}: {verdict}", flush=True)
    print("| Projects | Tool | Function named | First within 3 lines |\n|---|---|---|---|")
    for title, tally in tallies.items():
        tally.show(title)
    for title, tally in tallies.items():
        tally.sum_up(title)


if __name__ == "__main__":
    main()
