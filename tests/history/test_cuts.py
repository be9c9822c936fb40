"""What happens on one side of a cut is not lost on the other."""
from pathlib import Path

import pytest

import reverse
import support


@pytest.fixture
def record(compiled, tmp_path):
    return lambda case, values: support.record(
        tmp_path / "a.dump", [compiled("cuts.c", "-O1", "-static"), case],
        "--backend", "translate", "--values", values)


@pytest.mark.parametrize("case, name, truth",
                         [("protect", "table", 1), ("protect-unseen", "table", 2),
                          ("patch", "constants", 2), ("bit", "flags", 3)])
def test_no_exact_bit_is_wrong_after_a_store_of_unknown_address(record, case, name, truth):
    with reverse.open(record(case, "none"), segment=5000) as history:
        [moment] = history.executions(history.symbol("look_here"))
        value = history._handle.read_value(moment.position, history.symbol(name), 8)
    assert (value.bits ^ truth) & value.exact == 0


@pytest.mark.parametrize("values", ["loads", "none"])
def test_a_blocked_call_writes_nothing_at_a_cut(record, values):
    dump = record("blocked", values)

    def writes(**options):
        with reverse.open(dump, **options) as history:
            return [write.position for write in history.writes(history.symbol("time_left"))]
    assert writes(segment=5000) == writes()


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="the processor has no AVX2")
def test_half_done_gather_does_not_reach_into_the_past(record):
    with reverse.open(record("gather", "loads"), segment=5000, last=45000) as history:
        assert history.at(history.start).registers.xmm9 in (0, None)
