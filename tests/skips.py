"""In CI, a skip that skips.txt does not list fails. As a script, this checks the log of the C tests."""
import fnmatch
import os
import re
import sys
from pathlib import Path

PATTERNS = re.findall(r"^[^#\n].*", Path(__file__).with_suffix(".txt").read_text(), re.MULTILINE)


def complaint(reason):
    if os.environ.get("CI") and not any(fnmatch.fnmatchcase(reason, pattern) for pattern in PATTERNS):
        return f"tests/skips.txt does not list this skip: {reason}"


def check_report(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        if text := complaint(report.longrepr[2].removeprefix("Skipped: ")):
            report.outcome, report.longrepr = "failed", text


if __name__ == "__main__":
    log = Path(sys.argv[1]).read_text(errors="replace")
    names = set(re.findall(r"^(?:\[  SKIPPED \] |ok \d+ # SKIP )(\w+)$", log, re.MULTILINE))
    sys.exit("\n".join(filter(None, map(complaint, sorted(names)))) or None)
