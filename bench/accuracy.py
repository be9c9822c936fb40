#!/usr/bin/env python3
"""Measures how much of the past the analysis recovers in real programs, and what that costs.

Each program is stopped at several moments. The recorder also saves the true registers, which only the scorer
reads. It logs loads too, and `--values none` keeps those from the analysis, so all rows see the same windows.
"""
import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import workloads
from workloads import Workload

BUILD = Path(os.environ.get("REVERSE_BUILD", Path(__file__).parent.parent / "build")).resolve()
MOMENTS = [0.5, 1.1, 1.9]  # seconds into a run that saving the truth slows down
HALVES = {"tuned": workloads.TUNED + workloads.ALSO_TUNED + workloads.OPENED,
          "untuned": [each for each in workloads.UNTUNED + workloads.ALSO_UNTUNED
                      if each not in workloads.OPENED]}
LENGTHS = [10_000, 100_000, 1_000_000]
RING_BYTES_PER_INSTRUCTION = 4  # as --buffer counts them, when the truth is saved too


class Window(NamedTuple):
    name: str
    figures: dict[str, Any]

    def share(self, kind: str) -> float:
        return float(self.figures["uses"][kind])


def record(dump: Path, workload: Workload, *flags: object) -> Path:
    """An earlier run may have left the dump."""
    if not dump.exists():
        workloads.prepare(dump.parent / "inputs")
        command = [BUILD / "cli" / "reverse", "record", "-o", dump, "--backend", "translate", "--on-exit",
                   *flags, "--", *workload.command]
        result = subprocess.run(list(map(str, command)), cwd=dump.parent / "inputs", stdin=subprocess.DEVNULL,
                                stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, timeout=300)
        if not dump.exists():
            sys.exit(f"{workload.name} left no dump: {result.stderr}")
    return dump


def record_with_truth(folder: Path, workload: Workload, moment: float, length: int) -> Path:
    dump = folder / f"{workload.name}-loads-{moment}-{length}.dump"
    return record(dump, workload, "--values", "loads", "--history", "off",
                  "--buffer", RING_BYTES_PER_INSTRUCTION * length,
                  "--timeout", moment, "--truth", dump.with_suffix(".truth"))


def score(name: str, dump: Path, length: int, options: argparse.Namespace) -> Window:
    flags = ["--paper-rules"] * options.paper_rules + ["--ignore-values"] * (options.values == "none")
    flags += ["--segment", str(options.segment)] * bool(options.segment)
    command = [BUILD / "bench" / "score", dump, dump.with_suffix(".truth"), "--last", length, *flags]
    return Window(name, json.loads(subprocess.check_output(list(map(str, command)))))


def total(windows: list[Window], key: str) -> float:
    return float(sum(window.figures[key] for window in windows))


def summary(windows: list[Window]) -> list[str]:
    """Shares are means over windows, and costs are totals."""
    shares = [statistics.mean(each.share(kind) for each in windows) for kind in ("correct", "exact", "wrong")]
    instructions, seconds = total(windows, "instructions"), total(windows, "analysis_seconds")
    decoding = sum(window.figures["instructions"] / window.figures["libipt_rate"] for window in windows)
    return [f"{shares[0]:.1f}", f"{shares[1]:.1f}", f"{shares[2]:.3f}",
            f"{max(window.share('wrong') for window in windows):.2f}",
            f"{sum(window.share('wrong_exact') for window in windows):.0f}",
            f"{100 - 100 * total(windows, 'wrong_stacks') / total(windows, 'stacks'):.2f}",
            f"{instructions / seconds / 1e6:.2f}", f"{seconds / decoding:.0f}",
            f"{total(windows, 'bytes') / instructions:.0f}"]


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells, "Correct %", "Exact %", "Wrong %", "Worst wrong %", "Wrong exact", "Stack %",
              "M instr/s", "Times libipt", "Bytes/instr")
    print("|---" * (len(cells) + 9) + "|")


def chosen(options: argparse.Namespace, half: str) -> list[Workload]:
    return [each for each in HALVES[half] if not options.program or each.name in options.program]


def measure_accuracy(options: argparse.Namespace) -> list[Window]:
    print_heading("Programs", "Window")
    everything = []
    for half in options.half or HALVES:
        for length in options.last or LENGTHS:
            windows = []
            for workload in chosen(options, half):
                dumps = [record_with_truth(options.folder, workload, moment, max(length, LENGTHS[-1]))
                         for moment in MOMENTS]
                windows += [score(workload.name, dump, length, options) for dump in dumps]
                if options.each:
                    print_row(workload.name, f"{length:,}", *summary(windows[-len(dumps):]))
            if windows:
                print_row(half, f"{length:,}", *summary(windows))
            everything += windows
    return everything


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--values", choices=["none", "loads"], default="none", help="what the analysis has")
    parser.add_argument("--paper-rules", action="store_true", help="use the rules of the REPT paper alone")
    parser.add_argument("--segment", type=int, help="cut each window every so many instructions")
    parser.add_argument("--half", choices=HALVES, action="append")
    parser.add_argument("--program", action="append",
                        choices=[each.name for half in HALVES.values() for each in half])
    parser.add_argument("--last", type=int, action="append", metavar="N", help="the length of the windows")
    parser.add_argument("--each", action="store_true", help="print a row for each program")
    parser.add_argument("--folder", type=Path, default=BUILD / "accuracy", help="keeps dumps between runs")
    options = parser.parse_args()
    options.folder = options.folder.resolve()
    windows = measure_accuracy(options)
    faulty = {each.name for each in windows if each.share("wrong_exact") or each.figures["wrong_path"]}
    if faulty:
        sys.exit(f"an exact value or the path is wrong in {', '.join(sorted(faulty))}")


if __name__ == "__main__":
    main()
