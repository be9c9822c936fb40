"""How often `reproduce` brings back the failures of explain_slips.py: reproduce_slips.py [--only PATTERN]

The confined run cannot read the original inputs.
"""
import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from explain_slips import BUILD, REVERSE, find_cases, record
from slips import projects
from slips.slips import Builder


def reproduce(dump: Path, flag: str) -> tuple[dict[str, Any], float]:
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        result = subprocess.run([REVERSE, "reproduce", dump, "-o", folder, "--json", flag],
                                capture_output=True)
    return json.loads(result.stdout or "{}"), time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for the names of packages")
    parser.add_argument("--shrink", action="store_true", help="the first confirmed case of each")
    parser.add_argument("--folder", type=Path, default=BUILD / "slips")
    options = parser.parse_args()
    print("| Project | Confirmed | Median seconds |" + " Bytes, and shrunk |" * options.shrink)
    print("|---" * (3 + options.shrink) + "|")
    for project in projects.SEEN + projects.UNSEEN:
        if not re.search(options.only, project.package):
            continue
        builder = Builder(project, projects.fetch(project, options.folder.resolve()))
        dumps = [dump for number in range(len(find_cases(builder, 11)))
                 if record(builder, number, dump := builder.root / f"case{number}.0.dump")]
        results = {dump: reproduce(dump, "--verify") for dump in dumps}
        confirmed = [dump for dump, (result, _) in results.items() if result.get("verified")]
        cells = [project.package, f"{len(confirmed)} of {len(dumps)}",
                 f"{statistics.median(seconds for _, seconds in results.values()):.1f}"]
        if options.shrink and confirmed:
            sizes = results[confirmed[0]][0], reproduce(confirmed[0], "--shrink")[0]
            cells.append(", ".join(f"{result['input_bytes']:,}" for result in sizes))
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
