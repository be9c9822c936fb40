"""`explain` goes on from a misuse to the slip behind it, and is not sure where that may lie elsewhere."""
import pytest

import bugs
import support


@pytest.fixture
def explain(compiled, tmp_path):
    program = compiled("far_slips.c", "-O2", "-fno-builtin")
    return lambda slip: bugs.explain(support.record(tmp_path / slip, [program, slip], "--on-exit"))


@pytest.mark.parametrize("mark, kind", [
    ("pooled", "use-after-free"), ("stale", "double-free"), ("moved", "use-after-free"),
    ("empty", "null-pointer"), ("departure", "heap-overflow"), ("earlier", "uninitialised"),
    ("freeing", "uninitialised"), ("borrowed", "use-after-free"), ("status", "exit"),
    ("inlined", "use-after-free"), ("growth", "heap-overflow"), ("cleared", "null-pointer"),
    ("verdict", "assertion"), ("chain", "use-after-free"), ("callback", "bad-jump"),
    ("partial", "uninitialised"), ("elements", "heap-overflow")])
def test_the_slip_comes_first(explain, mark, kind):
    report = explain(mark)
    assert report["kind"] == kind
    assert bugs.own_line(report["culprits"][0]) == support.line_of("far_slips.c", mark)


def test_a_loop_that_runs_far_is_no_sure_cause_and_its_limit_is_followed(explain):
    report = explain("limit")
    assert (report["kind"], report["certainty"]) == ("heap-overflow", "suspect")
    assert support.line_of("far_slips.c", "limit") in map(bugs.own_line, report["steps"])


def test_a_block_for_no_elements_is_no_sure_cause(explain):
    report = explain("nothing")
    assert (report["kind"], report["certainty"]) == ("heap-overflow", "suspect")
    assert bugs.own_line(report["culprits"][0]) == support.line_of("far_slips.c", "growth")
    assert report["bucket"] != explain("growth")["bucket"]


def test_a_function_that_the_compiler_split_is_one_frame(tmp_path):
    (tmp_path / "a.c").write_text(
        "#include <stdio.h>\nstatic void show(int *at, int count)\n{\n"
        "if (__builtin_expect(!count, 1)) return;\n" + 'printf("%d", at[count++]);\n' * 9 + "}\n"
        "int main(int count, char **words)\n"
        "{ show(0, count - 1); show((int *)words[1], count); show(0, !words); }")
    support.run("gcc", "-g", "-O2", "-o", tmp_path / "a", tmp_path / "a.c")
    assert "show.part" in support.run("nm", tmp_path / "a").stdout
    stack = bugs.explain(support.record(tmp_path / "a.dump", [tmp_path / "a"]))["failure"]["stack"]
    assert [frame["function"] for frame in stack[:2]] == ["show", "main"]


@pytest.mark.parametrize("slip", ["field", "null"])
def test_two_slips_with_one_culprit_get_two_buckets(explain, slip):
    one, other = explain(slip + "1"), explain(slip + "2")
    assert bugs.own_line(one["culprits"][0]) == bugs.own_line(other["culprits"][0])
    assert one["bucket"] != other["bucket"]


@pytest.mark.parametrize("arguments", [[], ["unlocks"]])
def test_the_access_that_lacks_its_lock_is_a_suspect(compiled, tmp_path, arguments):
    program = compiled("missing_lock.c", "-O2", "-pthread")
    report = bugs.explain(support.record(tmp_path / "a.dump", [program, *arguments]))
    culprit, = (note for note in report["culprits"] if "no lock taken" in note["text"])
    assert report["certainty"] == "suspect"
    assert bugs.own_line(culprit) == support.line_of("missing_lock.c", "bare")
    if arguments:
        assert report["kind"] == "missing-lock"
        assert any("not hold" in step["text"] for step in report["steps"])


@pytest.mark.parametrize("mark", ["shares", "breaks"])
def test_a_missing_lock_comes_before_its_effects(compiled, tmp_path, mark):
    report = bugs.explain(support.record(tmp_path / "a.dump", [compiled("lock_effects.c", "-O2"), mark]))
    assert (report["kind"], report["certainty"]) == ("missing-lock", "suspect")
    assert bugs.own_line(report["culprits"][0]) == support.line_of("lock_effects.c", mark)


def test_threads_that_all_wait_for_semaphores_are_an_inferred_deadlock(tmp_path):
    (tmp_path / "a.c").write_text(
        "#include <pthread.h>\n#include <semaphore.h>\nstatic sem_t one, other;\n"
        "static void *await(void *semaphore) { sem_wait(semaphore); return 0; }\n"
        "int main(void) { pthread_create(&(pthread_t){0}, 0, await, &one); await(&other); }")
    support.run("gcc", "-g", "-pthread", "-o", tmp_path / "a", tmp_path / "a.c")
    report = bugs.explain(bugs.record_hang(tmp_path / "a.dump", tmp_path / "a", "deadlock"))
    assert report["certainty"] == "suspect"
    assert [note["inferred"] for note in report["culprits"]] == [True] * 2
