"""Dumps at the moment when a failure is first noticed."""
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

import reverse
import support

SUITES = support.ROOT / "tests" / "programs" / "suites"
long = pytest.mark.long


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dumps_of(*command, flags=(), status=None, **variables):
    result = support.reverse("record", "--backend", "translate", *flags, "--", *command, status=status,
                             env={**os.environ, **variables})
    assert "WITHOUT BEING RECORDED" not in result.stderr
    return sorted(Path().glob("*.dump"))


def own_lines(dump):
    """The kind, and the program's lines of the failure and of its likeliest cause."""
    found = json.loads(support.reverse("explain", dump, "--json").stdout)
    return found["kind"], *(next(frame["line"] for frame in note["stack"] if frame["own"])
                            for note in (found["failure"], *found["culprits"][:1]))


def lines(source, *marks):
    return [support.line_of("suites/" + source, mark) for mark in marks]


@pytest.mark.parametrize("bug, kind, marks", [("stale", "use-after-free", ["use", "free"]),
                                              ("beyond", "heap-overflow", ["beyond", "beyond"]),
                                              ("copy", "heap-overflow", ["copy", "copy"])])
def test_address_sanitizer(compiled, bug, kind, marks):
    [dump] = dumps_of(compiled("suites/sanitized.c", "-fsanitize=address"), bug, status=1,
                      ASAN_OPTIONS="symbolize=0")
    assert own_lines(dump) == (kind, *lines("sanitized.c", *marks))


def test_ring_and_bookmark_come_before_the_report(compiled):
    [dump] = dumps_of(compiled("suites/sanitized.c", "-fsanitize=address"), "stale",
                      flags=["--history", "off"], status=-signal.SIGABRT, ASAN_OPTIONS="abort_on_error=1")
    assert support.info(dump)["noticer"] == "AddressSanitizer"
    at_failure, _, before = support.debug(dump, "past goto failure", "break drop", "reverse-continue")
    assert "/* use */" in at_failure and "Breakpoint 1, drop" in before


@pytest.mark.parametrize("bug, count", [("pass", 0), ("fail", 1)])
def test_leak_check_hides_no_failure(compiled, bug, count):
    program = compiled("suites/sanitized.c", "-fsanitize=address")
    assert len(dumps_of(program, bug, flags=["--on-failure"], status=count)) == count


@pytest.mark.parametrize("flags", [[], ["--on-failure"]])
def test_undefined_behaviour_in_a_run_that_passes(compiled, flags):
    [dump] = dumps_of(compiled("suites/sanitized.c", "-fsanitize=undefined"), "overflow", flags=flags,
                      status=0)
    assert own_lines(dump) == ("sanitizer", *lines("sanitized.c", "overflow", "large"))


def test_thread_sanitizer(compiled):
    [dump] = dumps_of(compiled("suites/sanitized.c", "-fsanitize=thread"), "race",
                      flags=["--threads", "serial"], status=66, TSAN_OPTIONS="symbolize=0")
    found = support.info(dump)
    assert found["noticer"] == "ThreadSanitizer" and not found["replay"]["problem"]
    assert dump.stat().st_size < 200 << 20 and dump.stat().st_blocks * 512 < 40 << 20


def test_dump_at(compiled):
    program = compiled("suites/check.c", "-O2")
    [dump] = dumps_of(program, "fails", flags=["--dump-at", "complain", "--dump-at", "absent"], status=1)
    assert "complain(total)" in support.debug(dump, "past goto failure")[0]
    with reverse.open(dump) as history:
        assert (history.noticer, history.find_failure()) == ("complain", -1)
    assert own_lines(dump)[2] == lines("check.c", "bug")[0]
    said = support.reverse("record", "--dump-at", "absent", "--", program, "passes").stderr
    assert "--dump-at absent: no program or library that ran has such a function" in said


@long
@pytest.mark.parametrize("source, header, flags", [
    ("google.cpp", "gtest/gtest.h", ["-O0", "-lgtest", "-lgtest_main"]),
    ("google.cpp", "gtest/gtest.h", ["-O2", "-lgtest", "-lgtest_main"]),
    ("catch.cpp", "catch2/catch.hpp", ["-O0"])])
def test_frameworks(compiled, source, header, flags):
    if not Path("/usr/include", header).exists():
        pytest.skip(f"{header} is not installed")
    program = compiled("suites/" + source, *flags)
    assert not dumps_of(program, status=1) or source == "google.cpp"
    for death_test in Path().glob("*.dump"):
        death_test.unlink()
    [dump] = dumps_of(program, flags=["--on-failure", "--history", "off"], status=1)
    assert own_lines(dump) == ("test", *lines(source, "check", "bug"))


@long
@pytest.mark.parametrize("strategy", ["unwind", "abort"])
@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust_panic(strategy, flags):
    if not shutil.which("rustc"):
        pytest.skip("rustc is not installed")
    Path("panics.rs").write_text("\n".join("" if strategy == "abort" and "caught" in line else line
                                           for line in (SUITES / "panics.rs").read_text().splitlines()))
    support.run("rustc", "-g", f"-Cpanic={strategy}", *flags, "panics.rs")
    assert not dumps_of("./panics", status=0)
    [dump] = dumps_of("./panics", "9", RUST_BACKTRACE="1")
    assert own_lines(dump)[:2] == ("panic", *lines("panics.rs", "index"))
    assert " in panics::pick\n" in support.reverse("explain", dump).stdout


@long
def test_faulthandler_watchdog():
    script = "import faulthandler, time; faulthandler.dump_traceback_later(0.1, exit=True); time.sleep(100)"
    [dump] = dumps_of(sys.executable, "-c", script, flags=["--on-failure"], status=1)
    assert support.info(dump)["ending"] in ("mark", "exit")
