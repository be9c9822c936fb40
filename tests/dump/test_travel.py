"""Dumps that are opened on another machine."""
import http.server
import os
import re
import shutil
import subprocess
import sys
import tarfile
import threading
from functools import partial
from pathlib import Path

import pytest

import captures
import hardware
import support
from support import reverse, run
from gdbplugin.test_dap_mutations import exchange

PROGRAMS = support.ROOT / "tests" / "programs"
READ_VARIABLES = """
import sys, reverse
with reverse.open(sys.argv[1], sysroot=sys.argv[2] or None) as history:
    moment = history.at(0)
    frame = moment.stack()[0]
    print(frame.function, frame.file, frame.line, moment.variable("shelf", 1).value,
          moment.variable("parcel->weight").value, moment.variable("last.weight").value)
"""


class Site:
    """A program and its library, built in a folder that is deleted once the program has crashed."""

    def __init__(self, folder, *flags, more=()):
        self.folder, self.built, self.away = folder, folder / "built here", folder / "elsewhere"
        self.built.mkdir()
        self.away.mkdir()
        self.program, self.library = self.built / "parcel", self.built / "libdepot.so"
        self.compile = partial(run, "gcc", "-g", "-O2", *flags, cwd=self.built)
        self.compile("-shared", "-fPIC", "-DLIBRARY", "-o", self.library.name, PROGRAMS / "parcel.c", *more)
        self.compile("-o", self.program.name, PROGRAMS / "parcel.c", self.library)

    def crash(self, *arguments):
        self.dump = support.record(self.folder / "crash.dump", [self.program, *arguments], "--backend",
                                   "translate")
        return self.dump

    def separate_debug_files(self, *flags):
        for binary in (self.program, self.library):
            run("objcopy", "--only-keep-debug", *flags, binary, f"{binary}.debug")
            run("objcopy", "--strip-all", f"--add-gnu-debuglink={binary}.debug", binary)

    def by_build_id(self, file, root):
        build_id = captures.build_id(file)
        return move(file, root / "usr/lib/debug/.build-id" / build_id[:2] / f"{build_id[2:]}.debug")


def move(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return source.rename(target)


def assert_debuggable(dump, sysroot=None, environment=()):
    """Both the library and GDB have lines, arguments and types, in the program and in its library."""
    environment = {**os.environ, **dict(environment)}
    line = support.line_of("parcel.c", "crash")
    ours = run(sys.executable, "-c", READ_VARIABLES, dump, sysroot or "", env=environment | {
        "PYTHONPATH": support.ROOT / "python",
        "REVERSE_LIBRARY": support.BUILD / "libreverse" / "libreverse.so"})
    assert re.fullmatch(rf"first_letter /.*/parcel.c {line} 17 250 250\n", ours.stdout), ours.stdout
    stack, value = support.debug(dump, "bt", "print last", flags=["--sysroot", sysroot] if sysroot else [],
                                 env=environment)
    assert re.search(rf"first_letter \(parcel=.*parcel.c:{line}\n.* inspect .*\n.* main .*parcel.c",
                     stack), stack
    assert "weight = 250" in value


@pytest.mark.parametrize("flags", [
    "-gdwarf-4 -gz=zlib-gnu", "-gdwarf-5 -gsplit-dwarf", "-Wl,--build-id=none",
    *(pytest.param(flags, marks=pytest.mark.long) for flags in (
        "-gdwarf-4", "-gdwarf-5 -gz=zlib", "-gdwarf-4 -gsplit-dwarf", "-Wl,--compress-debug-sections=zstd"))])
def test_each_kind_of_dwarf_travels(tmp_path, flags):
    site = Site(tmp_path, *flags.split())
    reverse("pack", site.crash(), "-o", tmp_path / "pack")
    site.built.rename(site.away / "flat")
    assert_debuggable(tmp_path / "pack")
    assert_debuggable(site.dump, site.away / "flat")


def test_dwarf_package(tmp_path):
    site = Site(tmp_path, "-gdwarf-4", "-gsplit-dwarf")
    for binary in (site.program, site.library):
        run("dwp", "-e", binary, cwd=site.built)
    for split in site.built.glob("*.dwo"):
        split.unlink()
    assert "warning" not in reverse("pack", site.crash()).stderr
    shutil.rmtree(site.built)
    assert_debuggable(f"{site.dump}.tar.zst")


def test_split_dwarf_of_another_build_is_not_used(tmp_path):
    site = Site(tmp_path, "-gsplit-dwarf")
    dump, saved = site.crash(), site.program.read_bytes()
    site.compile("-O0", "-o", site.program.name, PROGRAMS / "parcel.c", site.library)
    site.program.write_bytes(saved)
    assert "1 of the .dwo files" in reverse("pack", dump).stderr


@pytest.mark.parametrize("layout", ["debian", "debuglink", "any name"])
def test_separate_debug_files(tmp_path, layout):
    # dwz makes a partial unit of what this one shares with the library's other.
    (tmp_path / "twin.c").write_text(f'#define inspect twin\n#include "{PROGRAMS}/parcel.c"\n')
    site = Site(tmp_path,
                more=[tmp_path / "twin.c", "-include", "stdio.h", "-fno-eliminate-unused-debug-types"])
    if layout == "debian":
        common = "/usr/lib/debug/.dwz/x86_64-linux-gnu/parcel.debug"
        run("dwz", "-m", "common", "-M", common, site.program, site.library, cwd=site.built)
        move(site.built / "common", site.away / common[1:])
    site.separate_debug_files("--compress-debug-sections")
    dump = site.crash()
    for number, binary in enumerate((site.program, site.library)):
        debug, whole_path = Path(f"{binary}.debug"), site.away / str(binary)[1:]
        if layout == "debian":
            site.by_build_id(debug, site.away)
        else:
            move(debug, whole_path.parent / ".debug" / debug.name if layout == "debuglink"
                 else site.away / binary.name)
        move(binary, site.away / "builds" / str(number) if layout == "any name" else whole_path)
    assert_debuggable(dump, site.away)
    reverse("pack", dump, "--sysroot", site.away, "-o", tmp_path / "pack")
    shutil.rmtree(site.away)
    assert_debuggable(tmp_path / "pack")


@pytest.fixture
def server(tmp_path):
    """A debuginfod server on loopback that serves the folder `root`, and notes what it is asked."""
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            served.asked.append(self.path)
    served = http.server.ThreadingHTTPServer(("127.0.0.1", 0),
                                             partial(Handler, directory=tmp_path / "served"))
    served.asked, served.root = [], tmp_path / "served" / "buildid"
    served.environment = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{served.server_port}",
                          "no_proxy": "127.0.0.1",
                          "DEBUGINFOD_CACHE_PATH": str(tmp_path / "fetched")}
    threading.Thread(target=served.serve_forever, args=[0.01]).start()
    yield served
    served.shutdown()
    served.server_close()


def test_debuginfod_only_when_configured(tmp_path, server):
    site = Site(tmp_path)
    site.separate_debug_files()
    dump = site.crash()
    for binary in (site.program, site.library):
        folder = server.root / captures.build_id(binary)
        move(binary, folder / "executable")
        move(Path(f"{binary}.debug"), folder / "debuginfo")
    assert "is missing" in reverse("gdb", dump, "-batch", status=1).stderr and not server.asked
    assert_debuggable(dump, environment=server.environment)


def test_debuginfod_cannot_pass_off_another_build(tmp_path, server):
    site = Site(tmp_path)
    dump = site.crash()
    move(site.library, server.root / captures.build_id(site.program) / "executable")
    site.program.unlink()
    assert "was rebuilt" in reverse("gdb", dump, "-batch", status=1,
                                    env=os.environ | server.environment).stderr


@pytest.mark.parametrize("change", ["missing", "rebuilt"])
@pytest.mark.long_with_current_gdb
def test_library_that_is_gone_has_a_stand_in(tmp_path, each_gdb, change):
    site = Site(tmp_path)
    dump = site.crash()
    before = support.trace(dump, "--last", "200")
    site.library.unlink()
    if change == "rebuilt":
        site.compile("-shared", "-fPIC", "-DLIBRARY", "-Dinspect=other", "-O0", "-o", site.library,
                     PROGRAMS / "parcel.c")
    assert support.trace(dump, "--last", "200") == before
    assert "inspect\n" in reverse("trace", dump, "--last", "1").stdout
    output = reverse("gdb", dump, "-nx", "-batch", "-ex", "bt", "-ex", "reverse-finish", "-ex",
                     "info symbol other", status=None)
    assert re.search(f"libdepot.so.* {change}", output.stdout) and "No symbol" in output.stderr
    assert re.search(r"#0 .* inspect \(\).*\n#1 .* main .*parcel.c", output.stdout), output.stdout
    assert change in reverse("pack", dump).stderr


def test_gdb_warns_of_a_program_of_another_build(tmp_path):
    site = Site(tmp_path)
    dump, plugin = site.crash(), support.BUILD / "gdbplugin/reverse-gdb.py"
    assert "build id" not in support.dialogue(["gdb", "-ix", plugin, site.program, dump],
                                              ["reverse-stepi"])[0]
    site.compile("-O1", "-o", "other", PROGRAMS / "parcel.c", site.library)
    assert "GDB's program has build id" in support.dialogue(["gdb", "-ix", plugin, site.built / "other",
                                                             dump], ["reverse-stepi"])[0]


@pytest.mark.long
def test_deleted_library_that_was_installed_again(tmp_path):
    site = Site(tmp_path)
    saved = site.library.read_bytes()
    dump = site.crash(site.library)
    site.library.write_bytes(saved)
    assert any(module["path"].endswith("libdepot.so (deleted)") for module in support.info(dump)["modules"])
    assert_debuggable(dump)
    assert "inspect" in support.debug(hardware.plain_core(dump, tmp_path / "core"), "frame", "bt")[1]
    reverse("pack", dump, "-o", tmp_path / "pack")
    shutil.rmtree(site.built)
    assert_debuggable(tmp_path / "pack")


def test_pack_is_a_tar_archive_of_a_dump_and_a_sysroot(tmp_path):
    site = Site(tmp_path)
    reverse("pack", site.crash(), "-o", tmp_path / "pack")
    assert "exists" in reverse("pack", site.dump, "-o", tmp_path / "pack", status=1).stderr
    assert (tmp_path / "pack").stat().st_mode & 0o77 == 0
    shutil.rmtree(site.built)
    reverse("pack", tmp_path / "pack", "-o", tmp_path / "again")
    run("tar", "--zstd", "-xf", tmp_path / "again", cwd=site.away)
    assert (site.away / "dump").read_bytes() == site.dump.read_bytes()
    assert_debuggable(site.away / "dump", site.away / "root")
    (tmp_path / "cut").write_bytes((tmp_path / "pack").read_bytes()[:-5000])
    assert "pack is cut short" in reverse("info", tmp_path / "cut", status=1).stderr
    with tarfile.open(tmp_path / "other.tar", "w", format=tarfile.GNU_FORMAT) as archive:
        archive.add(site.dump, "core")
    assert "not a pack" in reverse("info", tmp_path / "other.tar", status=1).stderr


def test_pack_replaces_no_file(tmp_path):
    (taken := tmp_path / "taken").write_text("mine")
    dump = support.record(tmp_path / "a.dump", ["sh", "-c", "kill -SEGV $$"])
    assert "it exists" in reverse("pack", dump, "-o", taken, status=1).stderr
    assert taken.read_text() == "mine"


def test_debug_adapter_reads_the_debug_files_of_a_pack(tmp_path):
    site = Site(tmp_path)
    site.separate_debug_files()
    reverse("pack", site.crash(), "-o", tmp_path / "pack")
    shutil.rmtree(site.built)
    with subprocess.Popen([support.REVERSE, "dap"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as adapter:
        exchange(adapter, {"command": "launch", "arguments": {"dump": str(tmp_path / "pack")}})
        answer = exchange(adapter, {"command": "evaluate", "arguments": {"expression": "last.weight"}})
    assert answer["body"]["result"] == "250"


def test_sysroot_must_be_a_folder(stepped, tmp_path):
    assert "cannot open the sysroot" in reverse("info", stepped("returned"), "--sysroot", tmp_path / "no",
                                                status=1).stderr
    assert "not a folder" in reverse("info", stepped("returned"), "--sysroot", support.REVERSE,
                                     status=1).stderr
