"""Every byte shown of a random program's past is the one that the kernel saw there.

REVERSE_SEEDS=FIRST:END tries other seeds. A failure names its seed, and leaves its dump in tmp_path."""
import json
import os

import pytest

import support

FOLDER = support.ROOT / "tests" / "programs" / "random"
CHECKER = support.ROOT / "tests" / "history" / "random_programs.py"
FAMILIES = ("store", "call", "mapping", "thread", "signal")
PRIVATE = ("bss", "data", "thread-local", "main's frame", "heap")


@pytest.fixture
def check(compiled, tmp_path):
    others = [path for path in sorted(FOLDER.glob("*.c")) if path.name != "main.c"]
    program = compiled("random/main.c", "-O1", "-w", "-Wl,-z,now", *others, "-lm")

    def run(recorder, families, seeds):
        """The wrong bytes, and the share of private memory that was known."""
        first, end = os.environ.get("REVERSE_SEEDS", f"0:{seeds}").split(":")
        result = json.loads(support.python(CHECKER.read_text(), program, tmp_path, recorder, first, end,
                                           *set(FAMILIES) - set(families), timeout=None).stdout)
        counts = result["counts"]
        assert counts["positions"] >= 10 * seeds
        known = sum(counts[f"{each} known"] for each in PRIVATE)
        return result["wrong"], known / sum(counts[each] for each in PRIVATE)
    return run


@pytest.mark.parametrize("families, seeds, least_known", [
    (["store"], 4, 0.8), (FAMILIES, 5, 0.6), pytest.param(FAMILIES, 14, 0.6, marks=pytest.mark.long)],
    ids=["stores", "everything", "more seeds"])
def test_default_recording_shows_nothing_wrong(check, families, seeds, least_known):
    wrong, known = check("default", families, seeds)
    assert wrong[:3] == [] and known > least_known


def test_path_alone_shows_no_exact_value_wrong(check):
    wrong, known = check("none", FAMILIES, 2)
    assert [each for each in wrong if each["exact"]][:3] == [] and known > 0.1
