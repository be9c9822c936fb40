"""Makes a tarball that runs from any folder: Meson's install, with the libraries that systems may lack.

    tarball.py BUILD OUTPUT
"""
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Every system has these, and they must match the rest of it.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|pthread|rt|stdc\+\+|gcc_s|reverse)\.so")
UNICORN = "libunicorn.so.2"  # is loaded only when it is needed, so ldd does not list it


def output_of(*command: object) -> str:
    return subprocess.run([*map(str, command)], stdout=subprocess.PIPE, text=True, check=True).stdout


def copy_licence(library: Path, folder: Path) -> None:
    owner = output_of("dpkg-query", "--search", f"*/x86_64-linux-gnu/{library.name}").split(":")[0]
    shutil.copy(Path("/usr/share/doc", owner, "copyright"), folder / owner)


def add_libraries(prefix: Path) -> None:
    command = prefix / "bin" / "reverse"
    [library] = prefix.glob("lib*/**/libreverse.so.*.*")
    carried, licences = library.parent / "reverse", prefix / "share/doc/reverse/licences"
    carried.mkdir()
    shutil.copytree("/usr/share/common-licenses", licences / "common-licenses")
    needed = re.findall(r"(\S+) => (.*) \(", output_of("ldd", command))
    if UNICORN.encode() in library.read_bytes():
        needed.append((UNICORN, output_of("cc", f"-print-file-name={UNICORN}").strip()))
    for name, path in needed:
        if not SYSTEM_LIBRARIES.match(name):
            shutil.copy(path, carried / name)
            copy_licence(Path(path).resolve(), licences)
            output_of("patchelf", "--set-rpath", "$ORIGIN", carried / name)
    for user in (command, library):
        output_of("strip", user)
        folders = [f"$ORIGIN/{os.path.relpath(folder, user.parent)}" for folder in (library.parent, carried)]
        output_of("patchelf", "--set-rpath", ":".join(folders), user)


def main(build: str, output: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        output_of("meson", "install", "-C", build, "--no-rebuild", "--destdir", Path(folder, "root"))
        [command] = Path(folder).glob("root/**/bin/reverse")
        add_libraries(command.parents[1].rename(Path(folder, "reverse")))
        output_of("tar", "czf", output, "--owner=0", "--group=0", "-C", folder, "reverse")
    print("Wrote", output)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
