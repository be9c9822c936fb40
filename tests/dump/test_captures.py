"""perf.data files and LLDB's bundles."""
import os
import re
import shutil
import struct
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

import captures
import hardware
import support
from captures import Machine, Run
from support import reverse


def paths_of(dump):
    paths = defaultdict(list)
    for line in support.trace(dump):
        paths[line["tid"]].append(line.get("pc") or line["event"])
    return {tid: [step for step in path if "start" not in step and "exit" not in step]
            for tid, path in paths.items()}


def stepped_run(folder, *command):
    run = Run(support.record(folder / "crash.dump", command, "--backend", "step", "--start-at", "main",
                             "--truth", folder / "crash.truth", env={"LD_BIND_NOW": "1"}))
    run.core, run.paths = hardware.plain_core(run.dump, folder / "core"), paths_of(run.dump)
    return run


@pytest.fixture(scope="module")
def threads(compiled, tmp_path_factory):
    return stepped_run(tmp_path_factory.mktemp("run"), compiled("race.c", "-O2"), "chaos", "60")


@pytest.fixture(scope="module")
def single(compiled, tmp_path_factory):
    return stepped_run(tmp_path_factory.mktemp("run"), compiled("crashes.c", "-O2"), "returned")


def run_import(run, source, *flags, core=True, **options):
    (source.parent / "out.dump").unlink(missing_ok=True)
    shutil.copy(run.dump.with_suffix(".truth"), source.parent / "out.truth")
    return reverse("import", *(["--core", run.core] if core else []), "--bundle" if source.suffix == ".json"
                   else "--perf-data",
                   source, "-o", source.parent / "out.dump", *flags, **options)


def imported(run, source, *flags, **options):
    run_import(run, source, *flags, **options)
    return source.parent / "out.dump"


def refusal(run, source, *flags, **options):
    message = run_import(run, source, *flags, status=1, **options).stderr
    assert not (source.parent / "out.dump").exists()
    return message


def assert_only_gaps_differ(dump, run):
    """Returns how many instructions are left."""
    found = paths_of(dump)
    for tid, path in found.items():
        whole = " ".join(run.paths[tid])
        at = 0
        for stretch in " ".join(path).split("gap"):
            at = whole.find(stretch.strip(), at)
            assert at >= 0
            at += len(stretch.strip())
    return sum(step != "gap" for path in found.values() for step in path)


@pytest.mark.parametrize("mode, options, piped", [
    ("thread", {}, False), ("thread", {"kernel": True, "mtc": False}, True),
    ("task", {}, True), ("task", {"mtc": False}, False), ("task", {"kernel": True}, False),
    ("system", {}, False)])
def test_perf_data_gives_the_stepped_paths(threads, tmp_path, mode, options, piped):
    dump = imported(threads, Machine(threads, mode, **options).perf_data(tmp_path / "perf data", piped=piped))
    assert len(threads.paths) == 3 and paths_of(dump) == threads.paths
    support.score(dump)


def test_threads_that_time_cannot_tell_apart_are_gaps(threads, tmp_path):
    source = Machine(threads, "system", mtc=False, turn=900).perf_data(tmp_path / "perf.data")
    assert "do not tell which thread" in run_import(threads, source).stderr
    assert 0 < assert_only_gaps_differ(tmp_path / "out.dump", threads) < len(threads.steps) - 100


@pytest.mark.parametrize("seed", range(4))
def test_wrapped_snapshots_leave_gaps_and_nothing_false(threads, tmp_path, seed):
    machine = Machine(threads, seed=seed)
    pieces = [machine.piece(cpu, 77, bytes(ring.bytes[machine.random.randrange(len(ring.bytes) * 3 // 4):]))
              for cpu, ring in machine.rings.items()]
    dump = imported(threads, machine.perf_data(tmp_path / "perf.data", pieces, snapshot=True))
    assert 100 < assert_only_gaps_differ(dump, threads) < len(threads.steps)
    assert paths_of(dump)[threads.pid][-20:] == threads.paths[threads.pid][-20:]


def test_overlapping_snapshots_are_joined(single, tmp_path):
    machine = Machine(single, "thread", turn=100)
    trace = bytes(machine.rings[single.pid].bytes)
    third = len(trace) // 3
    pieces = [machine.piece(single.pid, 5, trace[:2 * third + 1]),
              machine.piece(single.pid, 9, trace[third:])]
    assert paths_of(imported(single, machine.perf_data(tmp_path / "a", pieces, snapshot=True))) == \
        single.paths
    pieces[0] = machine.piece(single.pid, 5, trace[:third // 2])
    dump = imported(single, machine.perf_data(tmp_path / "a", pieces, snapshot=True))
    assert len(support.info(dump)["gaps"]) == 1 and assert_only_gaps_differ(dump, single)


@pytest.mark.parametrize("loss", ["piece", "full ring", "cpu", "switches", "overflow"])
def test_whatever_was_lost_is_a_gap(single, tmp_path, loss):
    machine = Machine(single, cpus=2, turn=100)
    ring = machine.rings[0].bytes
    syncs = [found.start() for found in re.finditer(hardware.PSB, ring)]
    first, end = syncs[2] + 50, syncs[5]
    if loss in ("full ring", "overflow"):
        ring[first if loss == "full ring"
             else syncs[3]:end] = hardware.OVERFLOW if loss == "overflow" else b""
    if loss == "full ring":
        machine.add(captures.AUX, struct.pack("3Q", 0, first, 1))
    if loss == "switches":
        middle = len(machine.records) // 2
        kind, misc, size = struct.unpack_from("I2H", machine.records[middle])
        machine.records[middle] = captures.record(captures.LOST, bytes(16) + machine.records[middle][8:])
    pieces = machine.pieces(200)
    if loss == "piece":
        del pieces[2]
    if loss == "cpu":
        last_cpu = struct.unpack_from("I", machine.records[-1], 24)[0]
        pieces = [machine.piece(last_cpu, 0, bytes(machine.rings[last_cpu].bytes))]
    dump = imported(single, machine.perf_data(tmp_path / "perf.data", pieces))
    assert support.info(dump)["gaps"] and 0 < assert_only_gaps_differ(dump, single) < len(single.steps)
    assert (loss == "overflow") == any("overflow" in gap["cause"] for gap in support.info(dump)["gaps"])


def test_compressed_records_and_compressed_file(single, tmp_path):
    machine = Machine(single)
    packed = subprocess.run(["zstd"], input=b"".join(machine.records), capture_output=True, check=True).stdout
    records = [captures.record(captures.COMPRESSED, packed[at:at + 99]) for at in range(0, len(packed), 99)]
    support.run("xz", machine.perf_data(tmp_path / "perf", records=records))
    assert paths_of(imported(single, tmp_path / "perf.xz")) == single.paths


def test_perf_that_was_killed(single, tmp_path):
    source = Machine(single, "thread").perf_data(tmp_path / "perf.data")
    source.write_bytes(source.read_bytes()[:-300])
    dump = imported(single, source)
    assert "cut short" in support.info(dump)["warnings"][0]
    assert paths_of(dump)[single.pid][-1] == "gap" and assert_only_gaps_differ(dump, single) > 100


def test_only_the_last_program_of_a_process_counts(single, tmp_path):
    def exec_again(machine, step):
        if step is single.steps[200]:
            machine.add(captures.COMM, struct.pack("2I8s", single.pid, single.pid, b"again"),
                        misc=captures.IS_EXEC)
            for mapping in single.mappings:
                machine.map(mapping)
    path = paths_of(imported(single, Machine(single, turn=20,
                                             at_step=exec_again).perf_data(tmp_path / "a")))[single.pid]
    assert len(single.steps) - 220 < len(path) < len(single.steps) - 180 and \
        path == single.paths[single.pid][-len(path):]


def test_buffer_keeps_the_end(single, tmp_path):
    path = paths_of(imported(single, Machine(single, turn=50).perf_data(tmp_path / "a"), "--buffer",
                             "1K"))[single.pid]
    assert 0 < len(path) < len(single.steps) and path == single.paths[single.pid][-len(path):]


@pytest.mark.parametrize("kind", ["perf", "bundle"])
def test_history_with_no_core(single, tmp_path, kind):
    machine = Machine(single, "thread")
    source = machine.perf_data(tmp_path / "a") if kind == "perf" else captures.write_json(
        tmp_path / "a.json", machine.bundle(tmp_path))
    dump = imported(single, source, core=False)
    assert paths_of(dump) == single.paths
    assert support.score(dump)["uses"]["correct"] > 20
    answers = support.debug(dump, "frame", "print config.retries", "break busy", "reverse-continue",
                            "reverse-continue", "frame")
    assert "first_letter" in answers[0] and "= 3" not in answers[1] and "busy" in answers[3]


def test_several_processes_need_a_choice(single, tmp_path):
    source = Machine(single, "system").perf_data(tmp_path / "perf.data")
    assert re.search(rf"several processes: 99 \(no name\), {single.pid} \(program\).*--pid",
                     refusal(single, source, core=False))
    assert "no trace of process 5" in refusal(single, source, "--pid", "5", core=False)
    assert paths_of(imported(single, source, "--pid", single.pid, core=False)) == single.paths


def test_refusals_of_perf_data(single, threads, tmp_path):
    machine, source = Machine(single), tmp_path / "perf.data"
    whole = machine.perf_data(source).read_bytes()
    assert "core of the same run" in refusal(threads, source)
    for contents, cause in [(b"", "not a perf.data"), (single.core.read_bytes(), "not a perf.data"),
                            (whole[:50], "header is cut short"), (whole[:500], "cut short or damaged before"),
                            (whole.replace(struct.pack("I2HI", 70, 0, 152, 1),
                                           struct.pack("I2HI", 70, 0, 152, 3)), "-e intel_pt//u")]:
        source.write_bytes(contents)
        assert cause in refusal(single, source)
    assert "trace is empty" in refusal(single, machine.perf_data(source, pieces=[]))
    assert "--switch-events" in refusal(single, machine.perf_data(source, records=[]))
    assert "sync point" in refusal(single, machine.perf_data(source, [machine.piece(0, 0, b"\x06" * 80)]))
    assert "give one of" in reverse("import", "--perf-data", source, "--bundle", source, "-o", "a",
                                    status=2).stderr


@pytest.mark.parametrize("name", ["perf.data.intel_pt-4.14", "perf.data.piped.intel_pt-4.14"])
def test_files_of_real_hardware(tmp_path, name):
    """google/perf_data_converter has them, without their binaries. The first instruction is the loader's."""
    source = Path(os.environ.get("REVERSE_REAL_TRACES", tmp_path)) / name
    if not source.exists():
        pytest.skip("REVERSE_REAL_TRACES names no folder that has it")
    assert re.search("ld-2.23.so .* is missing",
                     reverse("import", "--perf-data", source, "-o", tmp_path / "a", status=1).stderr)


@pytest.mark.parametrize("mode", ["thread", "task"])
def test_bundle_gives_the_stepped_paths(threads, tmp_path, mode):
    folder = tmp_path / "the bundle"
    source = captures.write_json(folder / "trace.json", Machine(threads, mode, mtc=False).bundle(folder))
    assert paths_of(imported(threads, source)) == threads.paths
    reverse("import", "--bundle", "the bundle", "--core", threads.core, "-o", "relative.dump", cwd=tmp_path)
    assert paths_of(tmp_path / "relative.dump") == threads.paths


def test_bundle_brings_its_own_binaries(single, tmp_path):
    description = Machine(single, "thread").bundle(tmp_path)
    program = description["processes"][0]["modules"][0]
    shutil.copy(program["systemPath"], tmp_path / "copy")
    program.update(systemPath="/elsewhere/program", file="copy", loadAddress=int(program["loadAddress"], 16))
    description["cpuInfo"]["family"] = 6.0
    source = captures.write_json(tmp_path / "trace.json", description)
    source.write_bytes(b"\xef\xbb\xbf" + source.read_bytes().replace(b"\n", b"\r\n"))
    assert "first_letter" in support.debug(imported(single, source, core=False), "frame")[0]
    shutil.copy(support.REVERSE, tmp_path / "copy")
    assert "was rebuilt" in refusal(single, source, core=False)


@pytest.mark.parametrize("old, new, cause", [
    ('"intel-pt"', '"other"', 'is not "intel-pt"'),
    ('"kernel": null', '"kernel": {}', "of the kernel"),
    ('"kernel": null', '"kernel": null,', "is not JSON"),
    ('"x86_64-', '"i386-', "only x86-64"),
    ('"loadAddress": "0x', '"loadAddress": "0y',
     'processes[0]: modules[0]: "loadAddress" must be a whole number'),
    ('"systemPath"', '"path"', '"systemPath" is missing'),
    ('"tscPerfZeroConversion"', '"clock"', '"tscPerfZeroConversion" is missing'),
    ("0 trace", "no trace", "no trace: cannot open it"),
    ("0 switches", "0 trace", "context switches are cut short or damaged")])
def test_refusals_of_bundles(single, tmp_path, old, new, cause):
    source = captures.write_json(tmp_path / "trace.json", Machine(single, cpus=1, mtc=False).bundle(tmp_path))
    source.write_text(source.read_text().replace(old, new))
    assert cause in refusal(single, source)


def test_library_that_replaced_another(compiled, tmp_path):
    libraries = [compiled("awkward/library.c", "-O2", "-shared", "-fPIC", f"-DVERSION={n}") for n in (5, 9)]
    first = Path(shutil.copy(libraries[0], tmp_path / "first.so"))
    run = stepped_run(tmp_path, compiled("replaced.c", "-O2"), "library", first, libraries[1])
    second = next(mapping for mapping in run.mappings if mapping.path == str(libraries[1]))
    run.build_ids[str(first)] = captures.build_id(first)
    run.mappings[run.mappings.index(second)] = second._replace(path=str(first))
    inside = [index
              for index, step in enumerate(run.steps) if step.address - second.start in range(second.size)]
    last_of_first = max(zip(inside, inside[1:]), key=lambda pair: pair[1] - pair[0])[0]
    while len([index for index in inside if index <= last_of_first]) < len(inside) // 2:
        last_of_first = inside[inside.index(last_of_first) + 1]
    source = Machine(run, at_step=lambda machine, step: step is run.steps[last_of_first + 500] and
                     machine.map(second)
                     ).perf_data(tmp_path / "perf.data")
    dump = imported(run, source)
    assert paths_of(dump) == run.paths
    support.score(dump)
    for each in (dump, run.dump):
        assert reverse("trace", each).stdout.count("library.c:8") == 2
    script = "import reverse, sys; h = reverse.open(sys.argv[1]); " \
        "print([h.at(call.end).stack()[0] for call in h.calls() if call.end])"
    assert support.python(script, run.dump).stdout.count("(library.c:") == 2
    first.unlink()
    dump = imported(run, source)
    assert support.info(dump)["gaps"] and assert_only_gaps_differ(dump, run)


def test_generated_code_that_was_rewritten(compiled, tmp_path):
    run = stepped_run(tmp_path, compiled("replaced.c", "-O2"), "generated")
    (tmp_path / "trace").write_bytes(Machine(run, "thread").rings[run.pid].bytes)
    reverse("import", "--core", run.core, "--pt", f"{run.pid}={tmp_path}/trace", "-o", tmp_path / "out.dump")
    info = support.info(tmp_path / "out.dump")
    assert len(info["gaps"]) == 1 and "generated code" in info["warnings"][0] and len(info["warnings"]) == 1
    assert reverse("trace", tmp_path / "out.dump").stdout.count("$2, %eax") == 1
