"""The pt back end on a mock of the kernel's driver, the choice of a back end, and `reverse doctor`."""
import contextlib
import re
import signal
import struct
import subprocess
from pathlib import Path

import pytest

import cores
import hardware
import support
from support import MOCK_PT, REVERSE, reverse, run

TRACED = "awkward/traced.c"
HAS_PT = Path("/sys/bus/event_source/devices/intel_pt").exists()
WITHOUT_PT = pytest.mark.skipif(HAS_PT, reason="this machine has Intel PT")
WRAPPED = b"\x06"  # before the first PSB, it shows that the start of the trace is gone


@pytest.fixture
def mock(tmp_path, monkeypatch):
    """The start of a command line that records into a.dump. Rings hold the file `packets`."""
    support.need_perf_events()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOCK_PT_TRACE", str(tmp_path / "packets"))
    return [MOCK_PT, "record", "--backend", "pt", "-o", "a.dump"]


@contextlib.contextmanager
def paused(*command):
    """A case of traced.c, and the numbers that it has printed."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True) as program:
        try:
            yield program, [int(word) for word in program.stdout.readline().split()]
        finally:
            program.kill()


def crash(program, number=signal.SIGSEGV):
    errors = program.communicate("\n", timeout=60)[1]
    assert program.returncode == -number, errors
    return errors


def path_of(dump):
    return [line.get("pc") for line in support.trace(dump)]


@pytest.mark.parametrize("size, wraps", [("256K", False), ("5K", True)])
def test_ring_gives_the_stepped_path(mock, compiled, size, wraps):
    command = ["--", compiled("awkward/endings.c", "-O2", "-static"), "crash"]
    stepped = support.record(Path("stepped.dump"), command[1:], "--backend", "step")
    packets = hardware.raw_trace(hardware.instructions(stepped), cores.registers(stepped)["rip"])
    Path("packets").write_bytes(packets)
    run(*mock, "--buffer", size, *command, status=-signal.SIGSEGV)
    path, whole = path_of("a.dump"), path_of(stepped)
    assert len(path) > 100 and path == whole[-len(path):] and (path == whole) != wraps
    assert support.info("a.dump")["backend"] == "pt"


def test_unloaded_libraries_decode_with_their_own_code(mock, compiled):
    libraries = [compiled("awkward/library.c", "-O2", "-shared", "-fPIC", f"-DVERSION={n}") for n in (1, 2)]
    with paused(*mock, compiled(TRACED), "libraries", *libraries) as (program, numbers):
        assert numbers[0] == numbers[2]
        encoder = hardware.Encoder(1)
        for version, (address, time) in enumerate([numbers[:2], numbers[2:]], 1):
            encoder.time = time - 5000
            if version == 1:
                encoder.sync(address)
            else:
                encoder.packet(encoder.timestamp())
                encoder.address(hardware.ENABLE, address)
            encoder.leave(address + version + 5)
            encoder.packet(b"\x19" + struct.pack("<Q", time + 1)[:7])
        Path("packets").write_bytes(WRAPPED + encoder.bytes)
        crash(program)
    texts = [text.split()[:2] for address, text in hardware.instructions("a.dump") if address]
    assert [text[0] for text in texts] == ["nop", "movl", "nop", "nop", "movl"], texts
    assert "1" in texts[1][1] and "2" in texts[4][1]
    modules = support.python("import reverse, sys\nhistory = reverse.open(sys.argv[1])\n"
                             "for step in history.steps():\n"
                             "    if step.instruction: print(history.locate(step.pc, step.position).module)",
                             "a.dump").stdout.split()
    assert modules == [str(libraries[n]) for n in (0, 0, 1, 1, 1)]


def test_code_that_may_have_been_rewritten_is_a_gap(mock, compiled):
    with paused(*mock, compiled(TRACED), "rewritable") as (program, [code]):
        encoder = hardware.Encoder(1)
        encoder.sync(code)
        encoder.leave(code + 10)
        Path("packets").write_bytes(WRAPPED + encoder.bytes)
        crash(program)
    assert not any(path_of("a.dump")) and "code" in support.info("a.dump")["gaps"][0]["cause"]


def test_ptwrite_payloads_are_exact_values(mock, compiled):
    with paused(*mock, compiled(TRACED), "reporting") as (program, (start, end)):
        encoder = hardware.Encoder(1)
        encoder.sync(start)
        encoder.packet(b"\x02\x32" + struct.pack("<Q", 0x12345678))
        encoder.packet(b"\x02\x12" + struct.pack("<I", 0xfeedf00d))
        encoder.leave(end)
        Path("packets").write_bytes(WRAPPED + encoder.bytes)
        crash(program, signal.SIGILL)
    lines = [line for line in support.trace("a.dump") if "pc" in line]
    assert [lines[index]["reads"]["rax"] for index in (1, 2, 4)] == \
        ["0x0000000012345678", "0x0000000012345678", "0x00000000feedf00d"]
    assert not any(line.get("inferred") for line in lines) and reverse("info", "a.dump").stderr == ""


def test_threads_share_the_memory_that_can_be_locked(mock, compiled, monkeypatch):
    monkeypatch.setenv("MOCK_PT_LOCKABLE", str(600 << 10))
    with paused(*mock, compiled(TRACED), "threads") as (program, _):
        errors = crash(program)
    assert re.findall(r"only (\d+) KiB of trace.*ulimit -l", errors) == ["128", "64"]
    assert "WITHOUT" not in errors and len(support.info("a.dump")["threads"]) == 9


def test_program_runs_on_when_no_ring_fits(mock, compiled, monkeypatch):
    monkeypatch.setenv("MOCK_PT_LOCKABLE", str(64 << 10))
    with paused(*mock, compiled(TRACED), "threads") as (program, _):
        assert re.search("WITHOUT BEING RECORDED: cannot lock", crash(program))
    assert not Path("a.dump").exists()


@contextlib.contextmanager
def attached(mock, program):
    with subprocess.Popen([*mock, "--pid", str(program.pid)], stderr=subprocess.PIPE, text=True) as recorder:
        try:
            while reverse("snap", program.pid, status=None).returncode:
                if recorder.poll() is not None and "ptrace_scope" in recorder.stderr.read():
                    pytest.skip("attaching is forbidden here")
                assert recorder.poll() is None
            yield recorder
        finally:
            recorder.kill()


def test_attaching_follows_old_and_new_threads(mock, compiled):
    with paused(compiled(TRACED), "threads") as (program, _), attached(mock, program) as recorder:
        crash(program)
        assert recorder.wait(60) == 0
    snapped, crashed = support.info("a.dump"), support.info("a.1.dump")
    assert (snapped["ending"], len(snapped["threads"])) == ("snap", 8)
    assert (crashed["signal"], len(crashed["threads"]), crashed["backend"]) == (signal.SIGSEGV, 9, "pt")


def test_interrupting_the_recorder_leaves_the_process_running(mock, compiled):
    with paused(compiled(TRACED), "threads") as (program, _), attached(mock, program) as recorder:
        recorder.terminate()
        recorder.wait(60)
        assert program.poll() is None
        crash(program)
    assert not Path("a.1.dump").exists()


def test_auto_prefers_the_longer_history(mock):
    run(MOCK_PT, "record", "--on-exit", "-o", "a.dump", "true")
    assert support.info("a.dump", "--last", 1)["backend"] == "translate"
    assert "records no values" in run(*mock, "--values", "all", "true", status=1).stderr


@WITHOUT_PT
def test_without_pt(tmp_path):
    assert reverse("record", "true", cwd=tmp_path).stderr == ""
    refusal = reverse("record", "--backend", "pt", "touch", "ran", cwd=tmp_path, status=1).stderr
    assert re.search("Intel PT.*; use ", refusal) and not list(tmp_path.iterdir())
    report = reverse("doctor").stdout
    assert re.search("^pt +does not work: .*Intel PT.*; use ", report) and "takes translate" in report


def test_doctor_names_what_forbids_tracing(tmp_path):
    report = reverse("record", "--backend", "step", "--start-at", "absent", REVERSE, "doctor", cwd=tmp_path,
                     status=1).stdout
    assert re.search("^translate +does not work: cannot trace.*traced already", report, re.MULTILINE)


def test_self_test_passes_a_true_trace_and_fails_an_empty_one(mock, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    report = run(MOCK_PT, "doctor", "--self-test", status=1).stdout
    assert re.search(r"^pt .*\n +SELF-TEST FAILED: .*only the last 0 .*\n"
                     r"translate .*\n +self-test passed: the last \d{4,} calls", report)
    assert [dump.name for dump in tmp_path.glob("*/*")] == ["pt.dump"]
