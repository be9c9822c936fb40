"""A run that outgrows --history keeps its end, from a snapshot on."""
import struct

import pytest

import logs
import reverse
import support
from services import assert_finds_the_store

SMALL = ("--backend", "translate", "--buffer", "256K")
MEBIBYTE = 1 << 20
REQUEST = 64 << 10
SECRET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZABCDEF"


@pytest.fixture
def rolled(compiled, tmp_path):
    def record(case, *flags, history="2M"):
        result = support.reverse("record", *SMALL, "--history", history, *flags, "-o", "a.dump", "--",
                                 compiled("awkward/rolling.c", "-O1", "-static"), case,
                                 status=None, cwd=tmp_path)
        assert result.stdout == "done\n", result.stderr
        return tmp_path / "a.dump"
    return record


def assert_each_start_replays(dump):
    starts = logs.starts(dump)
    assert starts and 0 not in starts
    for index in range(len(starts)):
        assert logs.verdict(dump, 1, 0, index).startswith("reproduced")


@pytest.mark.parametrize("case", ["memories", "files", "clocks", "forking", "unseen"])
def test_replays_from_each_snapshot(rolled, case):
    assert_each_start_replays(rolled(case))


@pytest.mark.parametrize("mode", ["parallel", "serial", "chaos"])
def test_threads_that_wait_come_and_go(rolled, mode):
    assert_each_start_replays(rolled("threads", "--threads", mode))


@pytest.mark.long
def test_a_snapshot_that_can_wait_does_not_cut_a_write_short(rolled):
    rolled("writing", history="512M")


def test_withheld_memory_stays_out(rolled):
    dump = rolled("secret")
    assert not logs.chunks(dump) and SECRET not in dump.read_bytes()


def test_goes_on_after_an_unknown_call(rolled):
    replay = support.info(rolled("unknown_call", history="512M"))["replay"]
    assert replay["used"] and "what ioctl 0x7777 writes is not known" in replay["cut"]


@pytest.fixture(scope="module")
def crashed(compiled, tmp_path_factory):
    dump = tmp_path_factory.mktemp("service") / "a.dump"
    return dump, support.reverse("record", *SMALL, "--history", "6M", "-o", dump, "--",
                                 compiled("service.c", "-O0"), 400, 0, 20, status=None).stdout


def test_a_service_keeps_its_last_requests(crashed):
    dump, output = crashed
    assert 3 * MEBIBYTE < sum(map(len, logs.chunks(dump))) < 6.5 * MEBIBYTE
    assert "a replay from a snapshot, which reproduced the core; it begins there since its log outgrew " \
           "--history 6M" in support.reverse("info", dump).stdout
    assert_finds_the_store(dump, output.splitlines()[1])


def test_a_failure_in_one_interval_leaves_the_later_ones(crashed, tmp_path):
    dump, output = crashed
    result = struct.pack("Q", REQUEST)
    copy = logs.alter(dump, tmp_path / "b.dump", lambda events: events.replace(result, struct.pack("Q", 7)),
                      logs.starts(dump)[0])
    with reverse.open(dump) as whole, reverse.open(copy) as rest:
        assert rest.replay.state == whole.replay.state
        assert 0 < rest.replay.instruction_count < whole.replay.instruction_count
        assert "outgrew" in whole.replay.cut and "outgrew" not in rest.replay.cut


@pytest.mark.long
def test_a_minute_at_25_megabytes_a_second(compiled, tmp_path):
    dump, rate = tmp_path / "a.dump", 25_000_000 // REQUEST + 1
    output = support.reverse("record", "--backend", "translate", "-o", dump, "--",
                             compiled("service.c", "-O0"), 60 * rate, rate, 2 * rate, status=None).stdout
    assert dump.stat().st_size < 700_000_000 and support.info(dump)["replay"]["seconds"] >= 10
    assert_finds_the_store(dump, output.splitlines()[1])
