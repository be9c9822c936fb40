"""Where a writer outside the trace may have written, a value is right or unknown. Others stay known."""
import re
import struct

import pytest

import cores
import reverse
import support

CASES = re.findall(r"CASE\((\w+)\)[,\n]", (support.ROOT / "tests/programs/writers.c").read_text())
OLDER_THAN_THE_RING = ["memory_file", "memory_file_sought", "file_written", "file_written_by_another",
                       "shared_then_unmapped", "shared_then_detached", "uring", "aio"]
STEPPED = ["messages", "many_messages", "socket_option", "memory_file_sought", "file_cut",
           "shared_then_unmapped", "vfork_child", "cleared_tid", "uring"]
# Nothing in a dump with no list of exposures tells of these writers.
NEED_THE_LIST = {"memory_file_sought", "robust_mutex"}
# And of these, nothing tells where they wrote.
PLACED_BY_THE_LIST = {"vfork_child", "clone_child", "uring", "aio", "shared_then_detached", "log_written"}


@pytest.fixture
def recorded(compiled, tmp_path):
    def record(*arguments, flags):
        program = compiled("writers.c", "-O1", "-w", "-Wl,-z,now")
        result = support.reverse("record", "-o", tmp_path / "a.dump", *flags, "--", program, *arguments,
                                 status=None, cwd=tmp_path)
        if result.returncode == 77:
            pytest.skip("this machine does not allow the system call")
        return tmp_path / "a.dump"
    return record


def check(dump, neighbours_are_known=True, replay=False):
    with reverse.open(dump, replay=replay) as history:
        core = history.at(0)
        stops = [struct.unpack("QIi", core.memory(history.symbol("stops") + 16 * i, 16))
                 for i in range(core.read(history.symbol("stop_count"), 4))]
        positions = sorted(step.position for step in history.executions(history.symbol("stop")))
        assert len(positions) == len(stops) > 0
        for number, (position, (address, truth, must_be_known)) in enumerate(zip(positions, stops)):
            shown = history.at(position).read(address, 4)
            assert shown == truth or (shown is None and not (must_be_known and neighbours_are_known)), number


def drop_exposures(dump):
    """Leaves what the first release wrote, by giving the note a type that nothing has."""
    contents = dump.read_bytes()
    header = struct.pack("I", cores.EXPOSURES) + b"REVERSE\0"
    assert header in contents
    dump.write_bytes(contents.replace(header, struct.pack("I", 0x52567fff) + b"REVERSE\0", 1))


@pytest.mark.parametrize("case", CASES)
def test_default_recording(recorded, case):
    dump = recorded(case, flags=["--backend", "translate"])
    check(dump)
    check(dump, replay=True)
    if case not in NEED_THE_LIST:
        drop_exposures(dump)
        check(dump, case not in PLACED_BY_THE_LIST)


@pytest.mark.parametrize("case", OLDER_THAN_THE_RING)
def test_set_up_older_than_the_ring(recorded, case):
    dump = recorded(case, "long", flags=["--backend", "translate", "--buffer", "256K"])
    with reverse.open(dump, replay=False) as history:
        assert not list(history.executions(history.symbol("main")))
    check(dump)


@pytest.mark.parametrize("case", STEPPED)
def test_path_alone(recorded, case):
    check(recorded(case, flags=["--backend", "step", "--start-at", "main"]))


def test_damaged_list_is_refused(recorded):
    dump = recorded("vfork_child", flags=["--backend", "translate"])
    contents = bytearray(dump.read_bytes())
    body = contents.index(struct.pack("I", cores.EXPOSURES) + b"REVERSE\0") + 12
    struct.pack_into("Q", contents, body + 8, 1 << 60)
    dump.write_bytes(contents)
    assert "is damaged" in support.reverse("info", dump, status=None).stderr
