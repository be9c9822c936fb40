#!/usr/bin/env python3
"""Runs other people's programs and tests natively and under the recorder, and lists where they differ."""
import argparse
import csv
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from overhead_workloads import write_inputs
from overhead import ENVIRONMENT, REVERSE, ROOT, print_heading, print_row

PYTHON_SUITES = ["test_threading", "test_signal", "test_subprocess", "test_ctypes"]
PROGRAMS = {
    "pigz": "pigz -n -p4 -c text",
    "xz": "xz -T4 -1 -c text",
    "zstd": "zstd -T4 -5 -B1M -c text",
    "gcc": "gcc -O2 -I$ROOT -D_GNU_SOURCE -c $ROOT/emulator/lift/integer.c -o a.o && cat a.o",
    "clang": "clang -O2 -I$ROOT -D_GNU_SOURCE -S $ROOT/emulator/lift/integer.c -o -",
    "go": "HOME=$(mktemp -dp $PWD) go build $ROOT/bench/programs/workers.go && ./workers",
    "java": "java $ROOT/bench/programs/Workers.java",
    "node": "node $ROOT/bench/programs/workers.js",
}
HANG_SECONDS = "3"

Verdict = tuple[bool, str]


def run(*command: str, timeout: float = 1800) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, env=ENVIRONMENT | {"ROOT": str(ROOT)}, stdin=subprocess.DEVNULL,
                          capture_output=True, timeout=timeout)


def python_outcomes(prefix: list[str], suite: str) -> dict[str, str]:
    report = Path("report.xml").resolve()
    report.unlink(missing_ok=True)
    run(*prefix, "python3.11", "-m", "test", "--timeout", "1500", "--junit-xml", str(report), suite)
    tests = ElementTree.parse(report).iter("testcase") if report.exists() else []
    return {test.attrib["name"]: next((part.tag for part in test if "system" not in part.tag), "passed")
            for test in tests if "name" in test.attrib}


def check_python(record: list[str], suite: str) -> Verdict:
    native, recorded = python_outcomes([], suite), python_outcomes(record, suite)
    if not native or not recorded:
        return False, f"it did not finish {'recorded' if native else 'natively'}"
    different = [f"{name}: {recorded.get(name)}, natively {outcome}"
                 for name, outcome in native.items() if recorded.get(name) != outcome]
    passed = sum(outcome == "passed" for outcome in recorded.values())
    return not different, "; ".join([f"{passed} of {len(native)} pass", *different])


def check_program(record: list[str], script: str) -> Verdict:
    write_inputs(Path())
    native, recorded = run("sh", "-c", script), run(*record, "sh", "-c", script)
    if native.returncode or not native.stdout:
        return False, f"it fails natively: {native.stderr[-200:]!r}"
    if (recorded.returncode, recorded.stdout, recorded.stderr) != (0, native.stdout, native.stderr):
        return False, f"it differs, with status {recorded.returncode}: {recorded.stderr[-200:]!r}"
    return True, f"the same {len(native.stdout):,} bytes"


def check_crash(record: list[str], case: Path, ending: str) -> Verdict:
    shutil.copytree(case, ".", dirs_exist_ok=True)
    command = shlex.split(Path("cmd").read_text())
    hangs = ending == "deadlock"
    native = run(*["timeout", "-sKILL", HANG_SECONDS] * hangs, *command).returncode
    if native != -getattr(signal, ending, signal.SIGKILL):
        return False, f"this version ends natively with status {native}, not {ending}"
    recorded = run(*record, "-o", "a.dump", *["--timeout", HANG_SECONDS] * hangs, *command)
    if recorded.returncode != native or not Path("a.dump").exists():
        return False, f"status {recorded.returncode}, natively {native}: {recorded.stderr[-200:]!r}"
    info = json.loads(run(REVERSE, "info", "--json", "--last", "1000000", "a.dump").stdout)
    steps = [word for line in ("print $pc", "reverse-stepi", "print $pc", "reverse-stepi 99", "continue",
                               "print $pc") for word in ("-ex", line)]
    places = re.findall(rb"^\$\d = .*", run(REVERSE, "gdb", "a.dump", "-nx", "-batch", *steps).stdout, re.M)
    ends, before, again = ([place[5:] for place in places] + [b""] * 3)[:3]
    dumped_at = signal.Signals(info["signal"]).name if info["signal"] else info["ending"]
    return (bool(before) and ends == again != before and not info["gaps"],
            f"{ending}; dumped at {dumped_at}, {len(info['gaps'])} gaps, {info['shares']['exact']:.1%} exact")


def list_checks(record: list[str], crashes: Path) -> dict[str, Callable[[], Verdict]]:
    checks: dict[str, Callable[[], Verdict]] = {}
    for case in csv.DictReader((crashes / "index.tsv").read_text().splitlines(), delimiter="\t"):
        checks[case["name"]] = partial(check_crash, record, crashes / case["name"], case["ends_with"])
    checks.update({name: partial(check_program, record, script) for name, script in PROGRAMS.items()})
    checks.update({suite: partial(check_python, record, suite) for suite in PYTHON_SUITES})
    return checks


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crashes", nargs="?", type=Path, default=ROOT / "testdata" / "crashes",
                        help="a folder of crashes with an index.tsv")
    parser.add_argument("--only", default="", help="a regular expression for the names of checks")
    parser.add_argument("--values", default="loads", choices=["none", "loads", "all"])
    options = parser.parse_args()
    record = [REVERSE, "record", "--backend", "translate", "--values", options.values]
    print_heading("Check", "As natively", "Details")
    failures = 0
    for name, check in list_checks(record, options.crashes.resolve()).items():
        if not re.search(options.only, name):
            continue
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                is_same, details = check()
            except (FileNotFoundError, subprocess.TimeoutExpired) as error:
                is_same, details = False, str(error)
        print_row(name, "yes" if is_same else "NO", details)
        failures += not is_same
    return failures > 0


if __name__ == "__main__":
    raise SystemExit(main())
