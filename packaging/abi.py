"""Checks that libreverse.so still serves the programs that were built against its baseline.

    abi.py check|refresh LIBRARY [BASELINE]
"""
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ElementTree
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Only the library makes these, and it hands them out one at a time, so they may grow at the end.
# So may a struct that opens with its own size.
LIBRARY_OWNED = {"rv_process", "rv_thread", "rv_module", "rv_region", "rv_race", "rv_variable",
                 "rv_explanation"}


def describe(library: Path) -> str:
    # A type is public if its file has the name of one in this folder.
    with tempfile.TemporaryDirectory() as headers:
        Path(headers, "reverse.h").touch()
        return subprocess.run(
            ["abidw", "--headers-dir", headers, "--drop-private-types", "--exported-interfaces-only",
             "--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--no-elf-needed",
             "--no-parameter-names", "--type-id-style", "hash", library],
            stdout=subprocess.PIPE, text=True, check=True).stdout


def members(struct: ElementTree.Element) -> list[str]:
    return [member.attrib["name"] for member in struct.iter("var-decl")]


def may_grow(struct: ElementTree.Element) -> bool:
    return struct.get("name") in LIBRARY_OWNED or members(struct)[:1] == ["size"]


def drop_growth(new: ElementTree.Element, old: ElementTree.Element) -> None:
    """abidiff's own rule for appended members would hide the struct's other changes too."""
    growing = {struct.get("name"): struct for struct in old.iter("class-decl") if may_grow(struct)}
    for struct in new.iter("class-decl"):
        before = growing.get(struct.get("name"))
        if before is None or len(struct) <= len(before):
            continue
        if members(struct)[:len(before)] == members(before):
            del struct[len(before):]
            struct.set("size-in-bits", before.attrib["size-in-bits"])


def check(library: Path, baseline: Path) -> int:
    new = ElementTree.fromstring(describe(library))
    if new.find("abi-instr/class-decl/data-member") is None:
        sys.exit(f"{library} has no debug information to check")
    drop_growth(new, ElementTree.parse(baseline).getroot())
    with tempfile.NamedTemporaryFile("w") as file:
        # abidiff knows its format by the first bytes, with single quotes.
        file.write(ElementTree.tostring(new, "unicode").replace('"', "'"))
        file.flush()
        status = subprocess.run(["abidiff", "--no-added-syms", "--no-default-suppression", baseline,
                                 file.name]).returncode
    if status:
        print("This would break programs that were built against the baseline. If that is meant, run "
              "`./dev abi`, and\nraise `soversion` in libreverse/meson.build unless no release has it yet.")
    return status


def main(action: str, library: str, baseline: str = str(HERE / "libreverse.abi")) -> int:
    if action != "refresh":
        return check(Path(library), Path(baseline))
    Path(baseline).write_text(describe(Path(library)))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else __doc__)
