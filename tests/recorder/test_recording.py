"""What holds for every back end: the program's surroundings, and when and where dumps are written."""
import contextlib
import os
import re
import resource
import select
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import cores
import support
from support import REVERSE, in_namespaces, run

# `step` runs natively up to a function that only some of these programs reach.
BACKENDS = {"step": ["--backend", "step", "--start-at", "first_fault"],
            "translate": ["--backend", "translate"], "pt": ["--backend", "pt"]}
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


@pytest.fixture(params=BACKENDS)
def record(request, tmp_path, monkeypatch):
    """The start of a command line, to be run in an empty folder."""
    monkeypatch.chdir(tmp_path)
    if request.param == "pt":
        support.need_perf_events()
    return [support.MOCK_PT if request.param == "pt" else REVERSE, "record", *BACKENDS[request.param]]


@pytest.fixture
def endings(compiled):
    return compiled("awkward/endings.c", "-O2", "-static")


@pytest.fixture
def public(record):
    """A folder that any user may use, with a copy of the command."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        shutil.copy(record[0], name)
        shutil.copy(support.BUILD / "libreverse" / "libreverse.so.0", name)
        yield Path(name)


def as_nobody(public, *arguments, **options):
    """That user is left no place for a cache."""
    return run(public / "reverse", *arguments, cwd=public,
               env={"LD_LIBRARY_PATH": str(public), "TMPDIR": "/nonexistent"}, **NOBODY, **options)


def dumps():
    return sorted(Path().iterdir())


def only_dump():
    [dump] = dumps()
    return dump


def faulting_function(program):
    return run("addr2line", "-fe", program, hex(cores.registers(only_dump())["rip"])).stdout.split()[0]


@contextlib.contextmanager
def waiting(record, endings, *flags):
    """A recorded program that exits with the digit that it reads."""
    with subprocess.Popen([*record, *flags, endings, "wait_for_input"], text=True, process_group=0,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as program:
        try:
            assert program.stdout.readline() == "ready\n"
            yield program
        finally:
            program.kill()


def finish(program):
    errors = program.communicate("5", timeout=60)[1]
    assert program.returncode == 5, errors
    return errors


@pytest.mark.parametrize("redirections", ["", "7</dev/null <&-"])
def test_program_inherits_everything(record, compiled, redirections):
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTRAP])
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))

    def inherited(*prefix):
        result = run("sh", "-c", f'echo $$; exec "$@" {redirections}', "sh", *prefix,
                     compiled("awkward/inherited.c"), "a b", "", "--timeout", status=42, input="x",
                     env={"ONLY": "this"}, preexec_fn=prepare)
        shell_pid, pid, *lines = result.stdout.splitlines()
        assert pid == shell_pid and result.stderr == "error\n"
        return lines
    assert inherited(*record) == inherited()
    assert not dumps()


def open_stream(kind):
    """Its two ends, of which the first is read."""
    if kind == "socket":
        return [end.detach() for end in socket.socketpair()]
    return os.pipe() if kind == "pipe" else os.openpty()


def read_to_end(stream):
    text = b""
    with contextlib.suppress(OSError):
        while select.select([stream], [], [], 60)[0] and (more := os.read(stream, 4096)):
            text += more
    assert select.select([stream], [], [], 0)[0], "it is still open"
    os.close(stream)
    return text.decode()


@pytest.mark.parametrize("kind", ["pipe", "socket", "terminal"])
def test_standard_error_is_not_held_open(endings, tmp_path, kind):
    ours, theirs = open_stream(kind)
    command = [REVERSE, "record", "sh", "-c", f"({endings} crash) 2>/dev/null; exec cat 2>&-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=theirs, cwd=tmp_path) as daemon:
        os.close(theirs)
        assert "got SIGSEGV; wrote" in read_to_end(ours) and daemon.poll() is None


def test_missing_program(record):
    assert "cannot run absent: No such file" in run(*record, "absent", status=127).stderr
    assert "Permission denied" in run(*record, "/etc/passwd", status=126).stderr


@pytest.mark.parametrize("number, is_dumped", [(signal.SIGTERM, False), (signal.SIGKILL, False),
                                               (signal.SIGQUIT, True), (signal.SIGABRT, True)])
def test_signal_from_outside(record, endings, number, is_dumped):
    with waiting(record, endings) as program:
        program.send_signal(number)
        assert program.wait(60) == -number
    assert [support.info(dump)["signal"] for dump in dumps()] == [number] * is_dumped


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTSTP])
def test_job_control(record, endings, number):
    with waiting(record, endings) as program:
        program.send_signal(number)
        assert os.WSTOPSIG(os.waitpid(program.pid, os.WUNTRACED)[1]) == number
        support.reverse("snap", program.pid)
        program.stdin.write("5")
        program.stdin.flush()
        time.sleep(0.2)
        assert program.poll() is None
        program.send_signal(signal.SIGCONT)
        assert program.wait(60) == 5


def test_exit_is_dumped_only_on_request(record, endings):
    assert run(*record, endings, "clean", status=7).stderr == "" and not dumps()
    run(*record, "--on-exit", endings, "clean", status=7)
    assert support.info(only_dump())["ending"] == "exit"


def test_on_exit_covers_an_interruption(record, endings):
    with waiting(record, endings, "--on-exit") as program:
        program.terminate()
        assert program.wait(60) == -signal.SIGTERM
    assert support.info(only_dump())["signal"] == signal.SIGTERM


def test_timeout(record):
    result = run(*record, "--timeout", "2.5", "sh", "-c", "sleep 1000; :", status=-signal.SIGKILL, timeout=60)
    assert [dump.name.split(".")[0] for dump in dumps()] == ["dash", "sleep"]
    assert result.stderr.count("timed out; wrote") == 2
    assert {support.info(dump)["ending"] for dump in dumps()} == {"timeout"}


def test_snap(record, endings):
    with waiting(record, endings) as program:
        names = [support.reverse("snap", program.pid).stdout.strip() for _ in range(2)]
        assert finish(program).count("was snapped") == 2
    assert names == [os.path.abspath(f"endings.{program.pid}{number}.dump") for number in ("", ".1")]
    assert support.info(names[1])["ending"] == "snap"
    assert "is not being recorded" in support.reverse("snap", os.getpid(), status=1).stderr


def test_snap_believes_only_the_tracer():
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
        stranger.bind(f"\0reverse/{os.stat('/proc/self/ns/pid').st_ino}/{os.getpid()}")
        stranger.listen()
        assert "is not being recorded" in support.reverse("snap", os.getpid(), status=1, timeout=30).stderr


def test_each_crashed_child_has_a_dump(record, endings):
    run(*record, "-o", "%e-%p-%t-%%.core", endings, "children")
    pids = [int(re.fullmatch(r"endings-(\d+)-\d{10}-%\.core", dump.name)[1]) for dump in dumps()]
    assert len(set(pids)) == 2 and pids == [support.info(dump)["pid"] for dump in dumps()]


def test_nothing_is_overwritten(record, endings):
    Path("a.dump").write_text("precious")
    Path("a.1.dump").symlink_to("elsewhere")
    run(*record, "-o", "a.dump", endings, "children")
    assert [dump.name for dump in dumps()] == ["a.1.dump", "a.2.dump", "a.3.dump", "a.dump"]
    assert Path("a.dump").read_text() == "precious"


@pytest.mark.parametrize("name, cause", [("absent/a.dump", "cannot write dumps in"), (".", "it is a folder"),
                                         ("%x", "has a % that is not")])
def test_bad_name_is_refused(record, endings, name, cause):
    assert cause in run(*record, "-o", name, endings, "clean", status=1).stderr


def test_dump_is_private_and_sparse(record, endings):
    run(*record, endings, "large", status=-signal.SIGSEGV, umask=0)
    status = only_dump().stat()
    assert stat.S_IMODE(status.st_mode) == 0o600
    assert status.st_size > 1 << 30 and status.st_blocks * 512 < 8 << 20


def test_quota_counts_earlier_dumps(record, endings):
    run(*record, endings, "crash", status=-signal.SIGSEGV)
    quota = only_dump().stat().st_blocks * 512 * 5 // 2
    errors = [run(*record, "--quota", quota, endings, "crash", status=-signal.SIGSEGV).stderr
              for _ in range(2)]
    assert "wrote" in errors[0] and re.search("NO DUMP WAS WRITTEN.*quota", errors[1])
    assert len(dumps()) == 2


def test_full_disk(record, endings):
    script = 'mount -t tmpfs -o size=16k full "$PWD" && cd "$PWD" && { "$@"; echo $?; ls -A; }'
    result = run(*in_namespaces("--mount"), "sh", "-c", script, "sh", *record, endings, "crash")
    assert result.stdout == "done\n139\n" and re.search("NO DUMP WAS WRITTEN.*No space left", result.stderr)


def test_snap_that_fills_the_disk(record, endings):
    script = 'mount -t tmpfs -o size=16k full "$PWD" && cd "$PWD" && exec "$@"'
    with waiting([*in_namespaces("--mount"), "sh", "-c", script, "sh", *record], endings) as program:
        assert "No space left" in support.reverse("snap", program.pid, status=1).stderr
        assert not os.listdir(f"/proc/{program.pid}/cwd")
        assert "NO DUMP WAS WRITTEN" in finish(program)


def test_limit_on_file_size(record, endings):
    result = run("prlimit", "--fsize=4096", *record, endings, "crash", status=-signal.SIGSEGV)
    assert re.search("NO DUMP WAS WRITTEN|WITHOUT BEING RECORDED", result.stderr) and not dumps()


def test_program_runs_where_it_cannot_be_traced(record, endings):
    assert "WITHOUT BEING RECORDED" in run(*record, *record, endings, "clean", status=7).stderr


@pytest.mark.parametrize("ending, status", [
    ("abort", -signal.SIGABRT), ("exit", 70), ("raise", -signal.SIGSEGV), ("return", -signal.SIGSEGV),
    ("kill", -signal.SIGKILL), ("fault", -signal.SIGSEGV)])
def test_crash_handler_keeps_the_first_fault(record, endings, ending, status):
    run(*record, endings, "crash_handler", ending, status=status)
    assert faulting_function(endings) == "first_fault"


def test_crash_handler_that_hangs(record, endings):
    run(*record, "--timeout", "2", endings, "crash_handler", "hang", status=-signal.SIGKILL)
    assert sorted(support.info(dump)["ending"] for dump in dumps()) == ["signal", "timeout"]


@pytest.mark.parametrize("case", [["routine"], ["probes", "exit"]])
def test_handled_faults_leave_nothing(record, endings, case):
    assert run(*record, endings, *case).stderr == "" and not dumps()


@pytest.mark.parametrize("ending, function", [("crash", "real_crash"), ("same", "first_fault")])
def test_crash_after_a_handled_fault(record, endings, ending, function):
    run(*record, endings, "probes", ending, status=-signal.SIGSEGV)
    assert faulting_function(endings) == function and support.info(only_dump())["fault_address"] == "0x0"


def test_32_bit_program_runs_natively(record, compiled):
    program = compiled("awkward/i386.s", "-m32", "-nostdlib", "-static")
    if run("sh", "-c", program, status=None).returncode != 32:
        pytest.skip("this kernel runs no 32-bit programs")
    assert re.search("WITHOUT BEING RECORDED.*32-bit", run(*record, program, status=32).stderr)


@AS_ROOT
def test_without_root(record, endings, public):
    program = shutil.copy(endings, public)
    as_nobody(public, *record[1:], "-o", "a.dump", program, "crash", status=-signal.SIGSEGV)
    assert (public / "a.dump").stat().st_uid == NOBODY["user"]
    assert support.info(public / "a.dump")["signal"] == signal.SIGSEGV


@AS_ROOT
def test_only_the_owner_may_snap(record, endings, public):
    with waiting(record, endings) as program:
        assert "only the user who records it" in as_nobody(public, "snap", program.pid, status=1).stderr
        finish(program)
    assert not dumps()


@AS_ROOT
def test_unwritable_current_folder(record, endings, public):
    program = shutil.copy(endings, public)
    public.chmod(0o755)
    assert "cannot write dumps in" in as_nobody(public, *record[1:], program, "clean", status=7).stderr


@AS_ROOT
def test_setuid_program_keeps_its_privileges(record, compiled, public):
    program = shutil.copy(compiled("awkward/inherited.c"), public)
    os.chown(program, 65533, 65533)
    os.chmod(program, 0o4755)
    native = run(program, status=42, input="", **NOBODY).stdout.splitlines()[1]
    result = as_nobody(public, *record[1:], program, "argument", status=42, input="")
    assert result.stdout.splitlines()[1:4] == [native, program, "argument"]
    assert "65533" not in native or re.search("WITHOUT BEING RECORDED.*setuid", result.stderr)


def test_as_the_entry_point_of_a_container(record, endings):
    container = in_namespaces("--pid", "--fork", "--mount-proc", "--kill-child")
    run(*container, *record, "sh", "-c", f"kill -QUIT 1; exec {endings} crash", status=-signal.SIGSEGV)
    assert only_dump().name == "endings.1.dump"
    run(*container, *record, "--timeout", "1.5", "sleep", "1000", status=137, timeout=60)
    assert support.info("sleep.1.dump")["ending"] == "timeout"
