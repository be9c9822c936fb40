#!/usr/bin/env python3
"""What `explain` says of correct programs that are stopped at a seeded moment. It should accuse none."""
import argparse
import json
import random
import subprocess
from pathlib import Path

import workloads
from explain_slips import BUILD, REVERSE


def accusations(program: workloads.Workload, folder: Path, seconds: float) -> list[str]:
    (dump := folder / "sound.dump").unlink(missing_ok=True)
    subprocess.run([REVERSE, "record", f"--timeout={seconds:.2f}", "--on-exit", "-o", dump, "--",
                    *program.command], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    report = json.loads(subprocess.check_output([REVERSE, "explain", "--json", dump]))
    dump.unlink()
    notes = [note for note in report["remarks"] if note["topic"] in ("heap", "race", "damage")]
    return [note["text"] for note in report["culprits"][:report["certainty"] != "none"] + notes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", type=Path, default=BUILD / "workloads")
    options = parser.parse_args()
    workloads.prepare(folder := options.folder.resolve())
    chance, programs, accused = random.Random(options.seed), workloads.TUNED + workloads.UNTUNED, 0
    for program in programs:
        texts = accusations(program, folder, chance.uniform(0.1, 0.4))
        accused += bool(texts)
        for text in texts:
            print(f"{program.name}: {text}", flush=True)
    print(f"{accused} of {len(programs)} programs are accused")


if __name__ == "__main__":
    main()
