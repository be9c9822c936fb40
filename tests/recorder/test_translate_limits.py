"""The translator with much to record, with a user's own list of values, and where it gives up."""
import contextlib
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import support
from support import REVERSE, run

RECORD = [REVERSE, "record", "--backend", "translate", "-o", "a.dump"]
DUMP = Path("a.dump")


@pytest.fixture
def extremes(compiled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return compiled("awkward/extremes.c", "-O2")


def crash(*arguments):
    result = run(*RECORD, *arguments, status=-signal.SIGSEGV)
    assert result.stdout == "done\n"
    return result.stderr


def test_thousand_threads(extremes):
    crash(extremes, "thousand_threads")
    info = support.info(DUMP, "--last", 1000)
    assert len(info["threads"]) == 1000 and not info["gaps"]


@pytest.mark.long
def test_five_hundred_libraries(extremes, compiled):
    library = compiled("awkward/library.c", "-O2", "-shared", "-fPIC", "-DVERSION=1")
    crash(extremes, "libraries", *(shutil.copy(library, f"./lib{i}.so") for i in range(500)))
    assert not support.info(DUMP, "--last", 300000)["gaps"]
    assert support.debug(DUMP, "info sharedlibrary", flags=["--last", "1000"])[0].count(".so") > 500


def is_writing_here(pid):
    with contextlib.suppress(FileNotFoundError):
        return any(path.readlink().parent == Path.cwd() for path in Path(f"/proc/{pid}/fd").iterdir())


@pytest.mark.parametrize("number, status", [(0, 7), (signal.SIGQUIT, -signal.SIGQUIT)])
def test_monitor_killed_in_mid_dump(extremes, number, status):
    with contextlib.ExitStack() as stack:
        program = stack.enter_context(subprocess.Popen(
            [*RECORD, extremes, "heavy"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))
        stack.callback(program.kill)
        assert program.stdout.readline() == b"ready\n"
        monitor = int(re.search(r"TracerPid:\s*(\d+)", Path(f"/proc/{program.pid}/status").read_text())[1])
        assert monitor
        handle = os.pidfd_open(monitor)
        stack.callback(os.close, handle)
        if number:
            program.stdin.write(b"%d" % number)
        else:
            stack.enter_context(subprocess.Popen([REVERSE, "snap", str(program.pid)]))
        while not is_writing_here(monitor) and not DUMP.exists():
            assert program.poll() is None or DUMP.exists()
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        if not number:
            program.stdin.write(b"0")
        assert program.wait(60) == status
    # On a busy machine the monitor may have finished first.
    if os.listdir():
        assert os.listdir() == [DUMP.name] and not support.info(DUMP, "--last", 1)["warnings"]


def test_locking_all_memory_releases_the_program(extremes):
    assert re.search("WITHOUT BEING RECORDED.*locks all its memory", crash(extremes, "locked_memory"))


def test_restartable_sequences_release_the_program(extremes, compiled):
    program = compiled("awkward/extremes.c", "-O2", "-DWITH_RSEQ")
    assert re.search("WITHOUT BEING RECORDED.*rseq", crash(program, "forgets_a_value"))


def test_chosen_values(extremes):
    def rbx_after_the_chosen_instruction(values):
        DUMP.unlink(missing_ok=True)
        crash("--values", values, extremes, "forgets_a_value")
        lines = support.trace(DUMP, "--last", 2000)
        return [after["reads"]["rbx"] for line, after in zip(lines, lines[1:])
                if int(line.get("pc", "0"), 16) % 4096 == offset % 4096 and "rbx" in after["reads"]][-1]

    offset = int(re.search(r"(\w+) t chosen_instruction", run("nm", extremes).stdout)[1], 16)
    Path("values").write_text(f"# why\n\n extremes+{offset:#x} rbx # and why\r\nlibc++.so+0x10\tr11")
    assert "?" in rbx_after_the_chosen_instruction("none")
    assert "?" not in rbx_after_the_chosen_instruction("values")
    assert support.info(DUMP, "--last", 1)["values"] == "chosen"
    Path("values").write_text(f"\ufeff# why\r./extremes + {offset:#X}\u00a0%RBX\r")
    assert "?" not in rbx_after_the_chosen_instruction("values")
    assert not support.info(DUMP, "--last", 1)["warnings"]


def test_values_that_have_no_effect(extremes):
    listing = run("objdump", "-d", "--disassemble=begin", extremes).stdout
    call = int(re.search(r"(\w+):.*\tcall", listing)[1], 16)
    Path("values").write_text(f"extreme+{call:#x} rax\nextremes+{call:#x} rax\nextremes+{call + 1:#x} rax\n")
    assert re.search("line 1 .*no module.*line 2 .*a branch.*line 3 .*no instruction",
                     crash("--values", "values", extremes, "forgets_a_value"))


@pytest.mark.parametrize("text, cause", [
    ("a+0x10 rax\na+16 rax", "values:2: it is not of the form"), ("+0x10 rax", "not of the form"),
    ("a+0x10", "not of the form"), ("a+0x10 eax", "'eax' is not a 64-bit general register"),
    ("\0" * 5000, "not UTF-8 text"), ("# nothing\n", "lists no value"),
    (None, "takes none, loads, all or a file")], ids=range(7))
def test_bad_list_of_values(extremes, text, cause):
    if text:
        Path("values").write_text(text)
    assert cause in run(*RECORD, "--values", "values", "true", status=2).stderr


def test_thread_sanitizer_allows_the_arena(extremes, compiled):
    program = compiled("awkward/processes.c", "-O1", "-fsanitize=thread")
    native = run(program, "forked", status=None)
    if native.stdout != "done\n":
        pytest.skip("this sanitizer does not run on this kernel")
    assert run(*RECORD, program, "forked", status=native.returncode).stdout == "done\n"
    assert support.info(DUMP, "--last", 1)["signal"] == signal.SIGSEGV
