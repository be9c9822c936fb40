#!/usr/bin/env python3
"""How often `reproduce` brings back the failures of explain_slips.py: reproduce_slips.py [--only PATTERN]

The confined run cannot read the original inputs.
"""
import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from explain_slips import BUILD, REVERSE, find_cases, record
from slips import projects
from slips.slips import Builder

SECONDS = 60
KINDS = ["dump", "core", "report"]


def make(kind: str, builder: Builder, number: int, scratch: Path) -> Path | None:
    dump = builder.root / f"case{number}.0.dump"
    made = dump.with_suffix(f".{kind}")
    if not record(builder, number, dump):
        return None
    if kind == "core" and not made.exists():
        builder.run("gdb", "-nx", "-batch", "-ex", "run", "-ex", f"gcore {made}", "--args",
                    builder.root / f"case{number}", seconds=20)
    if kind == "report":
        made = scratch / made.name
        subprocess.run([REVERSE, "scrub", dump, "-o", made], capture_output=True)
    return made


def reproduce(path: Path, flag: str, seconds: int) -> tuple[dict[str, Any], float]:
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        result = subprocess.run([REVERSE, "reproduce", path, "-o", folder, "--json", flag,
                                 f"--timeout={seconds}"], capture_output=True)
    return json.loads(result.stdout or "{}"), time.monotonic() - start


def measure(kind: str, builder: Builder, options: argparse.Namespace) -> list[float | None]:
    """For each case its seconds, or None if it was not confirmed in time."""
    times: list[float | None] = []
    for number in range(len(find_cases(builder, 11)))[:options.cases]:
        with tempfile.TemporaryDirectory() as scratch:
            if not (path := make(kind, builder, number, Path(scratch))):
                continue
            result, seconds = reproduce(path, "--verify", options.seconds)
            times.append(seconds if result.get("verified") and seconds <= options.seconds else None)
            if options.shrink and kind == "dump" and not number:
                shrunk = reproduce(path, "--shrink", options.seconds)[0]
                print(f"{result['input_bytes']:,} bytes shrink to {shrunk['input_bytes']:,}", file=sys.stderr)
    return times


def print_row(title: str, columns: list[list[float | None]]) -> None:
    cells = [title]
    for times in columns:
        found = [seconds for seconds in times if seconds is not None]
        median = f", {statistics.median(found):.1f} s" if found else ""
        cells.append(f"{len(found)} of {len(times)}{median}")
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for the names of packages")
    parser.add_argument("--kind", action="append", choices=KINDS, help="may be repeated")
    parser.add_argument("--cases", type=int, default=11, help="the first of each project")
    parser.add_argument("--seconds", type=int, default=SECONDS, help="for each")
    parser.add_argument("--shrink", action="store_true", help="the first dump of each")
    parser.add_argument("--folder", type=Path, default=BUILD / "slips")
    options = parser.parse_args()
    kinds = options.kind or KINDS
    print("| Project |" + "".join(f" From a {kind} |" for kind in kinds))
    print("|---" * len(kinds) + "|---|")
    for title, group in ("Seen", projects.SEEN + projects.SCRIPTED), ("Held out", projects.UNSEEN):
        totals: list[list[float | None]] = [[] for _ in kinds]
        for project in (each for each in group if re.search(options.only, each.package)):
            builder = Builder(project, projects.fetch(project, options.folder.resolve()))
            columns = [measure(kind, builder, options) for kind in kinds]
            totals = [total + column for total, column in zip(totals, columns)]
            print_row(project.package, columns)
        print_row(f"**{title}**", totals)


if __name__ == "__main__":
    main()
