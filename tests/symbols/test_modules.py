"""Libraries that were unloaded, and binaries with no build id."""
import json
import re
import shutil

import pytest

import support
from support import debug, reverse

HOST, PLUGIN = "plugins/host.c", "plugins/plugin.c"
CALL, COUNT = (f"host.c:{support.line_of(HOST, mark)}" for mark in ("call", "count"))
MAPPING_NOTE = 0x52560007


def build(folder, name, rate, *flags):
    built = support.compile_program(PLUGIN, folder, "-shared", "-fPIC", f"-DNAME={name}", f"-DRATE={rate}",
                                    "-DNUMBER=" + ("int" if name == "alpha" else "unsigned"), *flags)
    return built.rename(folder / f"{name}.so")


def record(host, folder, names, *flags, extra=()):
    words = [word for name in names for word in (folder / f"{name}.so", f"{name}_work")]
    return support.record(folder / "a.dump", [host, *words, *extra], *flags)


@pytest.fixture(scope="module")
def recorded(compiled, tmp_path_factory):
    """alpha, gamma, alpha again and omega share one address. Only their names tell the first two apart."""
    dumps = {}

    def dump_of(backend="translate"):
        if backend not in dumps:
            folder = tmp_path_factory.mktemp("plugins")
            for name, rate in ("alpha", 11), ("gamma", 11), ("omega", 13):
                build(folder, name, rate)
            dumps[backend] = record(compiled(HOST), folder, ["alpha", "gamma", "alpha", "omega"], "--backend",
                                    backend, *["--start-at", "main"] * (backend == "step"))
        return dumps[backend]
    return dump_of


def calls(dump, *flags):
    listed = debug(dump, "past calls *_work", flags=flags)[0]
    return re.findall(r"(\w+_work\(\w+_input)=~?(\d+)", listed)


ALL_CALLS = [("alpha_work(alpha_input", "1"), ("gamma_work(gamma_input", "3"),
             ("alpha_work(alpha_input", "5"), ("omega_work(omega_input", "7")]


@pytest.mark.parametrize("backend", ["translate", "step"])
def test_each_library_has_its_own_names(recorded, backend):
    assert calls(recorded(backend)) == ALL_CALLS
    listing = reverse("trace", recorded(backend), "--last", 100000).stdout
    entries = re.findall(rf"^(\w+) at .*plugin.c:{support.line_of(PLUGIN, 'add')}$", listing, re.M)
    assert entries == ["alpha_work", "gamma_work", "alpha_work", "omega_work"]


def test_gdb_loads_and_unloads_as_time_moves(each_gdb, recorded):
    answers = debug(recorded(), "break gamma_work", "reverse-continue", "info sharedlibrary", "x/i $pc",
                    "next 2", "print label", "print total", "whatis gamma_input", "past writes total",
                    "reverse-continue", "reverse-continue", "delete", f"break {COUNT}", "continue", "bt")
    assert "Breakpoint 1, gamma_work (gamma_input=3" in answers[1]
    assert re.findall(r"(\w+)\.so$", answers[2], re.M) == ["gamma"]
    assert "<gamma_work+" in answers[3] and "Cannot access" not in answers[3]
    assert '"gamma"' in answers[5] and "= 44" in answers[6] and "unsigned" in answers[7]
    assert re.findall(r"in (\w+_work)", answers[8]) == ["gamma_work"]
    assert "gamma_input=3" in answers[9] and "Breakpoint" not in answers[10]
    assert re.search(r"#1 .* in alpha_work \(alpha_input=1.*\n#2 .* in main", answers[14])


def test_stepping_enters_and_stops_in_unloaded_libraries(recorded):
    answers = debug(recorded(), "break main", "reverse-continue", f"tbreak {CALL}", "continue", "step",
                    "finish", "break gamma_work", "next 20", "delete", "past goto end", "print &gamma_work")
    assert re.search(r"alpha_work \(alpha_input=1.*plugin.c:\d+", answers[4])
    assert "Value returned is $1 = 22" in answers[5]
    assert "gamma_work (gamma_input=3" in answers[7]
    assert "No symbol" in answers[10]


def test_python_knows_the_modules_of_each_position(recorded):
    found = json.loads(support.python("""
import json, os, reverse, sys
history = reverse.open(sys.argv[1])
(call,) = history.calls("gamma_work")
moment = history.at(next(history.calls("report", start=call.position)).position)
address = history.symbol("gamma_work", moment.position)
print(json.dumps([sorted(os.path.basename(module.path) for module in history.unloaded_modules),
                  history.locate(address, moment.position).function, history.locate(address).function,
                  moment.variable("label").string(), int(moment.variable("total")),
                  str(moment.variable("work")).split()[-1],
                  [str(hop.frame) for hop in moment.variable("total").origin()]]))
""", recorded()).stdout)
    assert found[:6] == [["alpha.so", "gamma.so"], "gamma_work", "omega_work", "gamma", 44, "<gamma_work>"]
    assert found[6][0].startswith("gamma_work (plugin.c:")


def test_pack_holds_unloaded_libraries(compiled, tmp_path):
    libraries = [build(tmp_path, "alpha", 11), build(tmp_path, "gamma", 12)]
    dump = record(compiled(HOST), tmp_path, ["alpha", "gamma"], "--backend", "translate", extra=["stale"])
    reverse("pack", dump, "-o", tmp_path / "a.pack")
    for library in libraries:
        library.unlink()
    assert calls(tmp_path / "a.pack") == ALL_CALLS[:2]
    assert not calls(dump) and "alpha.so (build id" in reverse("info", dump).stderr


@pytest.mark.parametrize("flag", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_rebuilt_library_is_not_used(compiled, tmp_path, flag):
    build(tmp_path, "alpha", 11, flag)
    build(tmp_path, "gamma", 12, flag)
    dump = record(compiled(HOST), tmp_path, ["alpha", "gamma"], "--backend", "translate")
    assert calls(dump) == ALL_CALLS[:2]
    for name, left in ("alpha", ALL_CALLS[1:2]), ("gamma", []):
        build(tmp_path, name, 19, flag)
        assert calls(dump) == left and f"{name}.so was rebuilt" in reverse("info", dump).stderr


def test_program_with_no_build_id_is_compared(tmp_path):
    program = build(tmp_path, "alpha", 11, "-Wl,--build-id=none")
    host = support.compile_program(HOST, tmp_path, "-Wl,--build-id=none")
    dump = record(host, tmp_path, [program.stem], "--backend", "translate")
    other = shutil.copy(host, tmp_path / "other")
    other.write_bytes(host.read_bytes().replace(b"\x0f\x0b", b"\x90\x90"))  # its trap
    launcher = ["gdb", "-q", "-iex", f"source {support.BUILD}/gdbplugin/reverse-gdb.py"]
    assert "differs from the dump's" in support.dialogue([*launcher, other, dump], ["past when"])[0]
    assert "warning" not in support.dialogue([*launcher, host, dump], ["past when"])[0]
    other.rename(host)
    assert "was rebuilt" in reverse("gdb", dump, "-batch", status=1).stderr


def test_dump_without_mapping_notes_names_nothing_wrongly(compiled, tmp_path):
    build(tmp_path, "alpha", 11)
    build(tmp_path, "gamma", 12)
    dump = record(compiled(HOST), tmp_path, ["alpha", "gamma"], "--backend", "translate", "--history", "off")
    old = tmp_path / "old.dump"
    old.write_bytes(dump.read_bytes().replace(MAPPING_NOTE.to_bytes(4, "little") + b"REVERSE",
                                              (0x52567777).to_bytes(4, "little") + b"REVERSE"))
    assert calls(old) == ALL_CALLS[1:2]
    answers = debug(old, "break gamma_work", "reverse-continue", "reverse-continue", f"break {COUNT}",
                    "continue", "bt")
    assert "gamma_input=3" in answers[1] and "Breakpoint" not in answers[2]
    assert "#1" in answers[5] and "gamma" not in answers[5]
