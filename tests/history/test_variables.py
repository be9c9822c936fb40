"""A sample of bench/variables.py: GDB prints in the past what it printed live."""
import sys

import pytest

import support

sys.path.append(str(support.ROOT / "bench"))
import variables  # noqa: E402


@pytest.fixture(scope="module")
def score(tmp_path_factory):
    if support.run("setarch", "-R", "true", status=None).returncode:
        pytest.skip("address randomisation cannot be turned off here")
    folder = tmp_path_factory.mktemp("variables")
    return lambda program, level, every, recorder: variables.score(
        variables.Case(program, level, folder, every, machine=True), recorder)


def having(verdicts, results):
    return [each.text for each in results if each.verdict in verdicts]


def share_right(results):
    assert len(results) > 50
    return len(having(["right"], results)) / len(results)


@pytest.mark.parametrize("program, level, every", [("index", "O2", 12), ("workers", "O2", 7)])
def test_default_recording(score, program, level, every):
    results = score(program, level, every, "default")
    assert having(["wrong", "wrong exact"], results) == []
    assert share_right(variables.source_level(results)) > 0.95


@pytest.mark.long
@pytest.mark.parametrize("program", ["index", "ledger"])
def test_path_alone_shows_no_later_value_of_reused_memory(score, program):
    results = variables.source_level(score(program, "O0", 3, "none"))
    assert len(having(["wrong", "wrong exact"], results)) <= len(results) / 200 and share_right(results) > 0.2


@pytest.mark.parametrize("live, past, verdict", [
    ({"a": "1", "b": "2"}, {"a": "1", "b": "2"}, "right"),
    ({"a": "1", "b": ""}, {"a": "1", "b": "7"}, "right"),
    ({"a": "1", "b": "2"}, {"a": "1", "b": "<unavailable>"}, "unknown"),
    ({"a": "1", "b": "2"}, {"a": "1", "b": "<optimized out>"}, "unknown"),
    ({"a": "1", "b": "2"}, {}, "unknown"),
    ({"a": "1", "b": "2"}, {"a": "<unavailable>", "b": "3"}, "wrong"),
    ({" as printed": "{1, 2}", "[0]": "1"}, {" as printed": "{1...}", "[0]": "1"}, "unknown"),
    ({"[0]": "1"}, {"[0]": "1", "[1]": "2"}, "wrong")])
def test_verdicts(live, past, verdict):
    assert variables.judge(live, past)[0] == verdict
