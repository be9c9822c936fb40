"""Cores and raw traces that other tools wrote."""
import random
import re
import resource
import shutil

import pytest

import hardware
import support
from support import reverse


def final_address(dump):
    return int(re.search(r"0x[0-9a-f]+", support.debug(dump, "print/x $pc")[0])[0], 16)


def tid_of(dump):
    return support.info(dump, "--last", "1")["threads"][0]["tid"]


def path_of(dump):
    return [line.get("pc") or line["event"] for line in support.trace(dump)]


class Inputs:
    def __init__(self, dump, folder, **options):
        self.dump, self.folder, self.tid = dump, folder, tid_of(dump)
        self.core = hardware.plain_core(dump, folder / "the core")
        self.trace = folder / "the trace"
        self.trace.write_bytes(hardware.raw_trace(hardware.instructions(dump), final_address(dump),
                                                  **options))

    def run(self, *flags, **options):
        return reverse("import", "--core", self.core, "--pt", f"{self.tid}={self.trace}", "-o",
                       self.folder / "out.dump",
                       *flags, **options)

    def imported(self, *flags):
        self.run(*flags)
        shutil.copy(self.dump.with_suffix(".truth"), self.folder / "out.truth")
        return self.folder / "out.dump"

    def refusal(self):
        before = self.core.read_bytes(), self.trace.read_bytes()
        message = self.run(status=1).stderr
        assert (self.core.read_bytes(), self.trace.read_bytes()) == before
        assert not (self.folder / "out.dump").exists()
        return message


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize("case", ["returned", "null_call", "signals", "unknown"])
def test_raw_trace_gives_the_stepped_path(stepped, tmp_path, case, closed):
    dump = Inputs(stepped(case), tmp_path, closed=closed).imported()
    assert path_of(dump) == path_of(stepped(case))
    assert support.score(dump)["uses"]["correct"] > 50


def test_ring_that_starts_and_ends_anywhere(stepped, tmp_path):
    inputs = Inputs(stepped("signals"), tmp_path)
    whole = inputs.trace.read_bytes()
    inputs.trace.write_bytes(whole[5:] + b"\0" * 100 + b"\x19\x01")
    path = path_of(inputs.imported())
    whole_path = path_of(stepped("signals"))
    assert 0 < len(path) < len(whole_path) and path == whole_path[-len(path):]


def test_overflow_is_a_gap_that_nothing_exact_crosses(stepped, tmp_path):
    inputs = Inputs(stepped("returned", "-O0"), tmp_path, overflow_at=1000)
    dump = inputs.imported()
    (gap,) = support.info(dump)["gaps"]
    assert "overflowed" in gap["cause"]
    support.score(dump, "--last", -gap["pos"] - 1)
    answers = support.debug(dump, f"monitor goto {gap['pos'] - 5}", "maint flush dcache",
                            "print config.retries",
                            flags=["--trust", "exact"])
    assert "= 3" not in answers[2]
    assert "Crossed a gap" in support.debug(dump, "reverse-continue")[0]


def test_damaged_traces_never_crash(stepped, tmp_path):
    inputs = Inputs(stepped("signals"), tmp_path)
    whole, generator = inputs.trace.read_bytes(), random.Random(2)
    for _ in range(25):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.randrange(256)
        inputs.trace.write_bytes(damaged)
        status = inputs.run(status=None).returncode
        assert status in (0, 1)
        if status == 0:
            support.info(tmp_path / "out.dump")
            (tmp_path / "out.dump").unlink()


def test_kernel_core(compiled, tmp_path):
    def allow_cores():
        resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)
    dump = support.record(tmp_path / "crash.dump", [compiled("crashes.c", "-O2"), "returned"], "--backend",
                          "step",
                          "--truth", tmp_path / "crash.truth", "--start-at", "main", cwd=tmp_path,
                          preexec_fn=allow_cores)
    cores = list(tmp_path.glob("core*"))
    if not cores:
        pytest.skip("this machine sends its cores elsewhere")
    inputs = Inputs(dump, tmp_path)
    inputs.core = cores[0]
    assert support.score(inputs.imported())["uses"]["correct"] > 90


def test_gcore(compiled, tmp_path):
    program = compiled("crashes.c", "-O2")
    dump = support.record(tmp_path / "crash.dump", ["setarch", "-R", program, "null_call"], "--backend",
                          "step",
                          "--start-at", "null_call", "--truth", tmp_path / "crash.truth")
    inputs = Inputs(dump, tmp_path)
    answers = support.dialogue(["gdb", program],
                               ["run null_call", "info inferiors", f"gcore {tmp_path}/gcore"])
    inputs.core, inputs.tid = tmp_path / "gcore", re.search(r"process (\d+)", answers[1])[1]
    assert path_of(inputs.imported()) == path_of(dump)


@pytest.mark.parametrize("packer", ["zstd", "lz4", "xz"])
def test_compressed_core(stepped, tmp_path, packer):
    inputs = Inputs(stepped("returned"), tmp_path)
    support.run("sh", "-c", f'{packer} -1 -c < "$0" > "$0.new" && mv "$0.new" "$0"', inputs.core)
    assert support.trace(inputs.imported()) == support.trace(stepped("returned"))


def test_file_that_is_no_core(stepped, tmp_path):
    inputs = Inputs(stepped("returned"), tmp_path)
    for contents, cause in [(b"hello\n", "not a core"), (b"", "empty"),
                            (support.REVERSE.read_bytes(), "program or library")]:
        inputs.core.write_bytes(contents)
        assert cause in inputs.refusal()
        for command in ("info", "trace", "gdb", "serve"):
            assert cause in reverse(command, inputs.core, status=1).stderr


def test_core_cut_short(stepped, tmp_path):
    inputs = Inputs(stepped("returned"), tmp_path)
    whole = inputs.core.read_bytes()
    for size in (30, 300, 3000):
        inputs.core.write_bytes(whole[:size])
        assert re.search("cut short.*another copy", inputs.refusal())


def test_missing_memory_is_unknown(stepped, tmp_path):
    dump = tmp_path / "cut.dump"
    dump.write_bytes(stepped("returned").read_bytes()[:-40000])
    assert "cut short" in support.info(dump)["warnings"][0]
    assert not re.search(r"= -?\d", support.debug(dump, "print *(long *)$sp")[0])


def test_trace_without_sync_point(stepped, tmp_path):
    inputs = Inputs(stepped("returned"), tmp_path)
    inputs.trace.write_bytes(b"\x06" * 100)
    assert "no sync point" in inputs.refusal()


def test_wrong_thread_and_existing_output(stepped, tmp_path):
    inputs = Inputs(stepped("returned"), tmp_path)
    inputs.imported()
    assert "exists" in inputs.run(status=1).stderr
    inputs.tid += 1
    assert f"threads: {inputs.tid - 1}" in inputs.run(status=1).stderr


def test_missing_and_rebuilt_program(tmp_path):
    program = support.compile_program("crashes.c", tmp_path, "-O2")
    dump = support.record(tmp_path / "crash.dump", [program, "returned"], "--backend", "step", "--start-at",
                          "main",
                          "--truth", tmp_path / "crash.truth")
    inputs, path = Inputs(dump, tmp_path), path_of(dump)
    (tmp_path / "saved").mkdir()
    program.rename(tmp_path / "saved" / "crashes")
    for cause in ("is missing.*--sysroot", "was rebuilt.*--sysroot"):
        assert re.search(cause, inputs.refusal())
        assert re.search(cause, reverse("gdb", dump, "-batch", status=1).stderr)
        assert re.search(cause, reverse("info", dump).stderr)
        assert path_of(dump) == path
        support.compile_program("crashes.c", tmp_path, "-O1")
    assert path_of(inputs.imported("--sysroot", tmp_path / "saved")) == path
    assert "first_letter" in support.debug(dump, "bt", flags=["--sysroot", tmp_path / "saved"])[0]


def test_missing_program_comes_from_debuginfod(tmp_path):
    program = support.compile_program("crashes.c", tmp_path, "-O2", "-Wl,--build-id=0x" + "5a" * 20)
    dump = support.record(tmp_path / "crash.dump", [program, "returned"], "--backend", "step",
                          "--start-at", "main")
    inputs, served = Inputs(dump, tmp_path), tmp_path / "server" / "buildid" / ("5a" * 20)
    served.mkdir(parents=True)
    program.rename(served / "executable")
    assert "is missing" in inputs.refusal()
    inputs.run(env={"DEBUGINFOD_URLS": f"file://{tmp_path}/server",
                    "DEBUGINFOD_CACHE_PATH": tmp_path / "cache"})
    assert path_of(tmp_path / "out.dump") == path_of(dump)
