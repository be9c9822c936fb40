#!/usr/bin/env python3
"""Runs libipt's packet tests through Reverse, and compares the instructions with those that they expect.

Each test runs on each processor that it names, as an import and as a ring of the `pt` back end. The tests are
fetched as Debian's source package, and stay in the build folder.
"""
import argparse
import collections
import importlib
import json
import os
import re
import struct
import subprocess
import sys
from pathlib import Path
from typing import Iterator, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("REVERSE_BUILD", ROOT / "build")).resolve()
sys.path.append(str(ROOT / "tests"))
cores = importlib.import_module("cores")

PACKAGE = "intel-processor-trace"
FORMS = ("ring", "import")
CHUNK_HEADER = struct.Struct("IiQ6IQ2I")
# The tests that do not apply, by a pattern for their names.
REASONS = {
    r"pip-pip_mov_cr3-fail": "the code is a kernel's, and the trace is damaged",
    r"(ptet-)?int-iret-cpl_3": "libipt leaves out an `int` that ran, and Reverse shows it",
    r"skl014-(call|jmp|jmp-jmp)|tip_pgd-tsx": "they need address filters, which Reverse is not told of",
}


class Case(NamedTuple):
    name: str
    cpu: str
    origin: int
    code: bytes
    packets: bytes
    path: list[int]
    length: int  # in instructions, where a test gives only that


def fetch(folder: Path, release: str) -> Path:
    """Also builds the tests' compiler, and the library. apt gets lists of its own, so this needs no root."""
    source = folder / "source"
    if not source.exists():
        (folder / "lists" / "partial").mkdir(parents=True, exist_ok=True)
        mirror = subprocess.check_output(["apt-get", "indextargets", "--format", "$(REPO_URI)",
                                          "Label: Debian"], text=True).split()[0]
        (folder / "sources.list").write_text(f"deb-src {mirror} {release} main\n")
        apt = ["apt-get", "-qq", f"-oDir::Etc::sourcelist={folder}/sources.list", "-oDir::Etc::sourceparts=-",
               f"-oDir::State::lists={folder}/lists", f"-oDir::Cache={folder}"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "source", "--tar-only", PACKAGE], cwd=folder)
        archives = sorted(folder.glob("*.orig.tar.*"))
        if not archives:
            sys.exit(f"cannot fetch {PACKAGE} of {release}; unpack a release of libipt as {source}")
        source.mkdir()
        subprocess.run(["tar", "xf", archives[-1], "--strip-components=1", "-C", source], check=True)
    if not (source / "made" / "bin" / "pttc").exists():
        for command in (["cmake", "-B", "made", "-DPTTC=ON"], ["cmake", "--build", "made"]):
            subprocess.run(command, cwd=source, check=True, stdout=subprocess.DEVNULL)
    return source


def cases_of(test: Path, compiler: Path, folder: Path) -> Iterator[Case]:
    """Leaves out the instructions of a transaction that aborts, as Reverse does."""
    text = test.read_text()
    origin = re.search(r"^\s*org\s+(\w+)", text, re.MULTILINE)
    if not origin or ".exp(ptxed)" not in text:
        return
    stem = folder / test.stem
    if not Path(f"{stem}-ptxed.exp").exists():
        subprocess.run([compiler, test], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    expected = re.sub(r"(^\? .*\n)+\[aborted", "[", Path(f"{stem}-ptxed.exp").read_text(), flags=re.MULTILINE)
    path = [int(address, 16) for address in re.findall(r"^(?:\? )?([0-9a-f]{16})", expected, re.MULTILINE)]
    count = re.search(r"^insn:\s*(\d+)", expected, re.MULTILINE)
    for cpu in re.findall(r"^\s*;\s*cpu\s+(\d+/\d+)", text, re.MULTILINE) or [""]:
        yield Case(test.stem, cpu, int(origin[1], 0), Path(f"{stem}.bin").read_bytes(),
                   Path(f"{stem}.pt").read_bytes(), path, int(count[1]) if count and not path else 0)


def reverse(*arguments: object) -> str:
    """A refusal gives nothing."""
    result = subprocess.run([str(each) for each in (BUILD / "cli" / "reverse", *arguments)],
                            capture_output=True, text=True, timeout=60)
    if result.returncode not in (0, 1):
        sys.exit(f"reverse ended with {result.returncode}: {result.stderr}")
    return result.stdout


def executable(case: Case) -> bytes:
    """Its headers lie on the page before the code, which ends in nops."""
    size = 4096 + len(case.code)
    header = struct.pack("16s2HI3QI6H", b"\x7fELF\2\1\1", 3, 62, 1, 0, 64, 0, 0, 64, 56, 1, 64, 0, 0)
    header += struct.pack("2I6Q", cores.PT_LOAD, 5, 0, 0, 0, size, size, 4096)
    return header.ljust(4096, b"\x90") + case.code


def run_import(case: Case, packets: bytes, dump: Path) -> None:
    folder = dump.parent
    (folder / "program").write_bytes(executable(case))
    (folder / "packets").write_bytes(packets)
    family, model = map(int, (case.cpu or "0/0").split("/"))
    (folder / "trace.json").write_text(json.dumps({
        "type": "intel-pt",
        "cpuInfo": {"vendor": "GenuineIntel", "family": family, "model": model, "stepping": 0},
        "processes": [{"pid": 1, "threads": [{"tid": 1, "iptTrace": "packets"}],
                       "modules": [{"systemPath": "program", "loadAddress": case.origin - 4096}]}]}))
    dump.unlink(missing_ok=True)
    reverse("import", "--bundle", folder, "-o", dump)


def write_ring(case: Case, dump: Path) -> None:
    """An import writes the packets anew. So this imports others, and puts the test's in their place."""
    one_nop = struct.pack("<BQBQB", 0xd1, case.origin - 1, 0xdd, case.origin, 0x01)
    run_import(case, b"\x02\x82" * 8 + b"\x02\x23" + one_nop, dump)
    notes = b""
    for owner, kind, body in cores.notes(dump):
        if kind == cores.CHUNK:
            *start, _, count, size = CHUNK_HEADER.unpack_from(body)
            body = CHUNK_HEADER.pack(*start, len(case.packets), count, size) + case.packets
        notes += cores.note(owner, kind, body)
    whole = dump.read_bytes()
    dump.write_bytes(cores.core(notes, [
        (each.address, each.size, each.permissions, whole[each.offset:each.offset + each.stored])
        for each in cores.segments(dump) if each.type == cores.PT_LOAD]))


def decode(case: Case, form: str, dump: Path) -> list[int]:
    if form == "ring":
        write_ring(case, dump)
    else:
        run_import(case, case.packets, dump)
    steps = map(json.loads, reverse("trace", dump, "--json").splitlines())
    return [int(step["pc"], 16) for step in steps if "event" not in step]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the tests whose names match")
    parser.add_argument("--release", default="trixie", help="that of Debian whose libipt has the tests")
    parser.add_argument("--their-library", action="store_true", help="decode with that libipt too")
    options = parser.parse_args()
    folder = BUILD / "packet-tests" / options.release
    source = fetch(folder, options.release)
    if options.their_library:
        os.environ["LD_LIBRARY_PATH"] = str(source / "made" / "lib")
    (work := folder / "work").mkdir(exist_ok=True)
    runs = 0
    matched: collections.Counter[str] = collections.Counter()
    left_out: dict[str, list[str]] = collections.defaultdict(list)
    for test in sorted((source / "test" / "src").glob("*.ptt")):
        if not re.search(options.pattern, test.stem):
            continue
        reason = next((reason for names, reason in REASONS.items() if re.fullmatch(names, test.stem)), None)
        for case in cases_of(test, source / "made" / "bin" / "pttc", work):
            if reason:
                left_out[reason].append(case.name)
                continue
            runs += 1
            for form in FORMS:
                found = decode(case, form, work / "a.dump")
                is_match = len(found) == case.length if case.length else found == case.path
                matched[form] += is_match
                if not is_match:
                    print(f"{case.name} {case.cpu}, {form}: {[*map(hex, found)][:9]}, "
                          f"not {[*map(hex, case.path)][:9]}", flush=True)
    for reason, names in left_out.items():
        print(f"{len(names)} runs left out, as {reason}: {', '.join(dict.fromkeys(names))}")
    print(f"Of {runs} runs, {matched['ring']} match as rings and {matched['import']} as imports.")
    sys.exit(any(matched[form] != runs for form in FORMS))


if __name__ == "__main__":
    main()
