"""Runs fuzz targets: run.py BUILD [--runs N | --seconds N] [TARGET...]

With --runs the inputs start from the seeds alone. With --seconds they add to the corpus in BUILD/fuzz/TARGET.
An input that fails is left in the target's folder: run BUILD/tests/fuzz/fuzz_TARGET on it there."""
import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from seeds import make_seeds  # noqa: E402

TARGETS = ["dump", "import", "log", "remote"]


def prepare(root):
    shutil.rmtree(root, ignore_errors=True)
    (root / "seeds").mkdir(parents=True)
    for target, seeds in make_seeds(root / "seeds").items():
        (root / target / "corpus").mkdir(parents=True)
        for name in ("dump", "core"):
            shutil.copy(root / "seeds" / name, root / target)
        for number, seed in enumerate(seeds):
            (root / target / "corpus" / f"seed{number}").write_bytes(seed)


def fuzz(build, folder, flags):
    environment = {"XDG_CACHE_HOME": folder / "cache", "TMPDIR": folder, "PATH": os.environ["PATH"],
                   "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with open(folder / "log", "w") as log:
        status = subprocess.run([build / "tests" / "fuzz" / f"fuzz_{folder.name}", "corpus", "-timeout=120",
                                 *flags],
                                cwd=folder, env=environment, stdin=subprocess.DEVNULL, stderr=log).returncode
    after, output = resource.getrusage(resource.RUSAGE_CHILDREN), (folder / "log").read_text(errors="replace")
    progress = re.findall(r"^#(\d+).* cov: (\d+)", output, re.MULTILINE)[-1:] or [(0, 0)]
    print(f"{folder.name}: {progress[0][0]} inputs reached {progress[0][1]} edges in "
          f"{after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime:.0f} s of CPU", flush=True)
    if status:
        print(re.sub(r"(?m)^#\d+\t.*\n", "", output))
    return status == 0


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seconds", type=int)
    parser.add_argument("targets", nargs="*", default=TARGETS)
    options = parser.parse_intermixed_args()
    build = options.build.resolve()
    root = build / ("fuzz" if options.seconds else "fuzz-short")
    if not options.seconds or not root.exists():
        prepare(root)
    flags = [f"-max_total_time={options.seconds}"] if options.seconds else [f"-runs={options.runs}",
                                                                            "-seed=1"]
    return not all([fuzz(build, root / target, flags) for target in options.targets])


if __name__ == "__main__":
    sys.exit(main())
