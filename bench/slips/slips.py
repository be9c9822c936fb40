"""One-line slips, and building a project with one."""
import json
import random
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .projects import Project, files_like

NAME = r"\*?[A-Za-z_]\w*(?:(?:->|\.)\w+)*"
ALLOCATES = r"(?i)alloc|\bnew\b|newvector|mem(?:cpy|move|set)|size\s*=|len(?:gth)?\s*="
# A kind, what the line must have, and what is replaced with what.
RULES = [
    ("bound", r"\b(?:for|while|if)\b", r"(?<= )([<>])(?= )", r"\1="),
    ("bound", r"\b(?:for|while|if)\b", r"(?<= )([<>])=(?= )", r"\1"),
    ("size", ALLOCATES, r"\s*\+\s*\d+\b", ""),
    ("size", ALLOCATES, r"\s*\*\s*(?:sizeof\s*\([^()]*\)|\d+\b)", ""),
    ("size", ALLOCATES, r"sizeof\s*\([^()]*\)", "sizeof(void *)"),
    ("null check", r"\b(?:while|if)\b", rf"{NAME}\s*!=\s*NULL|(?<=if \(){NAME}(?=\)| &&)", "1"),
    ("null check", r"\bif\b", rf"{NAME}\s*==\s*NULL|!\s*{NAME}(?=\)| \|\|)", "0"),
    ("initialisation", r"->", rf"^\s*{NAME}\s*=\s*(?:NULL|0);|^\s*memset\s*\(.*\);", ";"),
    ("reference count", r"(?i)ref", r"(?i)\w*incr?ref\w*(?=\()|\+\+(?=.*ref)|(?<=count)\+\+", ""),
    ("lock", r"lock", r"^\s*\w*(?<!un)(?<!b)lock\s*\(.*\);", ";"),
]
FREES = r"\w*(?:free|FREE|[dD]elete|decref)\w*"
RELEASE = rf"\s*(?:{FREES}\s*\((?:\w+, )?({NAME})\)|delete(?: ?\[\])? ({NAME}));\s*"


class Slip(NamedTuple):
    kind: str
    file: str
    line: int
    function: str
    changes: list[tuple[int, str]]  # lines, with their new texts


def slips_at(project: Project, lines: list[str],
             number: int) -> Iterator[tuple[str, int, list[tuple[int, str]]]]:
    text = lines[number - 1]
    own_rules = [("reference count", "=", project.takes, "")] if project.takes else []
    for kind, needed, old, new in RULES + own_rules:
        if re.search(needed, text) and re.search(old, text):
            yield kind, number, [(number, re.sub(old, new, text, count=1))]
    release = re.fullmatch(RELEASE, text)
    for earlier in range(number - 1, max(number - 12, 0), -1) if release else []:
        if release and (release[1] or release[2]) in lines[earlier - 1] and lines[earlier - 1].endswith(";"):
            yield "early free", earlier, [(earlier, text + lines[earlier - 1]), (number, ";")]
            break


class Builder:
    """Builds in the project's folder, with the objects of each set of flags in a folder of their own."""

    def __init__(self, project: Project, root: Path) -> None:
        self.project, self.root = project, root
        self.sources, self.drivers = files_like(project.sources, root), files_like(project.drivers, root)

    def gcc(self, flags: str, *arguments: str) -> bool:
        command = ["gcc", "-w", "-I.", *flags.split(), *arguments, *self.project.flags.split()]
        return not subprocess.run(command, cwd=self.root, capture_output=True).returncode

    def object_of(self, source: str, flags: str) -> str:
        made = self.root / ("objects" + flags.replace(" ", "")) / f"{Path(source).stem}.o"
        made.parent.mkdir(exist_ok=True)
        if not made.exists() and not self.gcc(flags, "-c", source, "-o", str(made)):
            raise SystemExit(f"{self.root / source} does not compile")
        return str(made)

    def build(self, program: Path, flags: str, slip: Slip | None = None) -> bool:
        objects = [self.object_of(source, flags) for source in self.sources + self.drivers
                   if not slip or source != slip.file]
        if not slip:
            return self.gcc(flags, "-o", str(program), *objects)
        path = self.root / slip.file
        original = path.read_bytes()
        lines = original.decode("latin-1").split("\n")
        for number, text in slip.changes:
            lines[number - 1] = text
        try:
            path.write_bytes("\n".join(lines).encode("latin-1"))
            return self.gcc(flags, "-o", str(program), slip.file, *objects)
        finally:
            path.write_bytes(original)

    def run(self, *command: str | Path, seconds: int = 1) -> subprocess.CompletedProcess[str]:
        """A slip may make it loop or fill the disk, which then ends in SIGKILL or SIGXFSZ."""
        with open(self.root / "script") as script:
            limits = ["prlimit", f"--cpu={seconds}", f"--fsize={1 << 32}", "--core=0"]
            words = [*limits, *command[:-1], *self.project.host, command[-1], *self.project.arguments]
            return subprocess.run(words, cwd=self.root, stdin=script, stdout=subprocess.DEVNULL,
                                  stderr=subprocess.PIPE, text=True, errors="replace")

    def candidates(self) -> list[Slip]:
        """On the lines that its run executes. The kinds take turns, and are otherwise in a seeded order."""
        flags, program = "--coverage", self.root / "covered"
        if not self.build(program, flags) or self.run(program).returncode < 0:
            raise SystemExit(f"{self.project.package} fails with no slip")
        found = []
        for source in self.sources:
            report = json.loads(subprocess.check_output(["gcov", "-jtm", self.object_of(source, flags)],
                                                        cwd=self.root, stderr=subprocess.DEVNULL))
            lines = (self.root / source).read_bytes().decode("latin-1").split("\n")
            for file in (each for each in report["files"] if each["file"] == source):
                names = {each["name"]: each["demangled_name"].split("(")[0] for each in file["functions"]}
                ran = {each["line_number"]: names[each["function_name"]] for each in file["lines"]
                       if each["count"] and "function_name" in each}
                found += [Slip(kind, source, line, function, changes) for number, function in ran.items()
                          for kind, line, changes in slips_at(self.project, lines, number)
                          if ran.get(line) == function and (kind == "lock" or not self.project.is_threaded)]
        random.Random(1).shuffle(found)
        turns = [sum(other.kind == slip.kind for other in found[:i]) for i, slip in enumerate(found)]
        return [slip for _, slip in sorted(zip(turns, found), key=lambda pair: pair[0])]
