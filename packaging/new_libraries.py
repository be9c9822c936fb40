"""Compiles what uses a library whose interface changes against newer headers than this system's.

    new_libraries.py BUILD
"""
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PACKAGES = ["libcapstone-dev", "libdwarf-dev", "libipt-dev", "libunicorn-dev", "libzycore-dev",
            "libzydis-dev"]
SOURCE = ("deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian "
          "trixie main\n")
USES_LIBDWARF = r"dwarf_[a-z_]+\("
USES_ANY = USES_LIBDWARF + r"|\bpt_[a-z]|Zydis|ZYDIS|\bcs_[a-z]|X86_(INS|REG|OP)|\buc_[a-z]"


def run(*command: object, folder: Path) -> None:
    subprocess.run([*map(str, command)], cwd=folder, check=True)


def debian_headers(folder: Path) -> list[Path]:
    """apt works in this folder alone, and installs nothing."""
    if not (folder / "usr").exists():
        (folder / "lists" / "partial").mkdir(parents=True, exist_ok=True)
        (folder / "sources.list").write_text(SOURCE)
        settings = [f"Dir::Etc::SourceList={folder}/sources.list", "Dir::Etc::SourceParts=/dev/null",
                    f"Dir::State::Lists={folder}/lists", "Dir::State::Status=/dev/null",
                    f"Dir::Cache={folder}", "Acquire::Languages=none", "APT::Sandbox::User=root"]
        apt = ["apt-get", "-qq", *(word for setting in settings for word in ("-o", setting))]
        run(*apt, "update", folder=folder)
        run(*apt, "download", *PACKAGES, folder=folder)
        for package in folder.glob("*.deb"):
            run("dpkg-deb", "--extract", package, ".", folder=folder)
    include = folder / "usr" / "include"
    return [next(include.rglob("libdwarf.h")).parent, include, include / "capstone"]


def newest_libdwarf(folder: Path) -> list[Path]:
    if not folder.exists():
        run("micromamba", "create", "--quiet", "--yes", "--no-deps", "--prefix", folder, "--channel",
            "conda-forge", "libdwarf-dev=2", folder=folder.parent)
    return [folder / "include"]


def compiles(build: Path, headers: list[Path], use: str) -> bool:
    commands = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = build / entry["file"]
        if source.suffix == ".c" and "replayer" not in entry["output"] and re.search(use, source.read_text()):
            compiler, *words = shlex.split(entry["command"].split(" -MD ")[0].removeprefix("ccache "))
            commands.append([compiler, *(f"-isystem{folder}" for folder in headers), *words, "-fsyntax-only",
                             str(source)])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = sum(map(bool, pool.map(lambda command: subprocess.call(command, cwd=build), commands)))
    print(f"{len(commands) - failures} of {len(commands)} files compile against {headers[0]}")
    return bool(commands) and not failures


def main(build: Path) -> bool:
    tools = build / "tools"
    is_good = compiles(build, debian_headers(tools / "debian13-headers"), USES_ANY)
    if not shutil.which("micromamba"):
        print("Without micromamba, libdwarf 2 is left out")
        return is_good
    return compiles(build, newest_libdwarf(tools / "libdwarf2"), USES_LIBDWARF) and is_good


if __name__ == "__main__":
    sys.exit(__doc__ if len(sys.argv) != 2 else not main(Path(sys.argv[1]).resolve()))
