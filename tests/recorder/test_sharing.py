"""Translations that pass from one process to the next."""
import shutil

import pytest

import logs
import support

SOURCE = "awkward/successors.c"


def run_script(script, folder, *flags, **programs):
    """For each run: the file of its translations, and its result."""
    for name, program in programs.items():
        shutil.copy(program, folder / name)
    result = support.reverse("record", "--backend", "translate", "-o", folder / "a.dump", *flags, "--", "sh",
                             "-c", script + "; true", cwd=folder)
    return [(int(line.split()[0]), int(line.split()[2])) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("linking", ["-pie", "-no-pie", "-static-pie"])
def test_a_successor_is_recorded_as_well_as_the_first(compiled, tmp_path, linking):
    runs = run_script("./a; ./a; ./a crash", tmp_path, a=compiled(SOURCE, "-O2", linking))
    assert runs == [runs[0]] * 3 and runs[0][0] and runs[0][1] == 7
    dump = tmp_path / "a.dump"
    assert logs.verdict(dump).startswith("reproduced")
    from_ring, replayed = (support.trace(dump, "--last", "3000", *flags) for flags in (["--no-replay"], []))
    assert len(from_ring) == 3000
    assert [step["pc"] for step in from_ring] == [step["pc"] for step in replayed]


def test_a_file_that_is_rewritten_in_place_is_translated_anew(compiled, tmp_path):
    runs = run_script("./a; cp -p a old; cat b >a; touch -r old a; ./a", tmp_path,
                      a=compiled(SOURCE, "-O2", "-pie"), b=compiled(SOURCE, "-O2", "-pie", "-DVERSION=2"))
    assert [result for _, result in runs] == [7, 9]


def test_patched_code_stays_with_its_process(compiled, tmp_path):
    runs = run_script("./a; ./a patch; ./a", tmp_path, a=compiled(SOURCE, "-O2", "-pie"))
    assert [result for _, result in runs] == [7, 11, 7]
    assert runs[0][0] == runs[1][0] != runs[2][0]


def test_a_process_cannot_write_its_translations(compiled, tmp_path):
    assert len(run_script("./a unprotect; ./a unprotect", tmp_path, a=compiled(SOURCE, "-O2", "-pie"))) == 2


def test_a_successor_may_have_an_rseq_area_where_the_first_had_none(compiled, tmp_path):
    runs = run_script("GLIBC_TUNABLES=glibc.pthread.rseq=0 ./a; ./a crash", tmp_path,
                      a=compiled(SOURCE, "-O2", "-static-pie"))
    assert runs[0] == runs[1]
    assert logs.verdict(tmp_path / "a.dump").startswith("reproduced")
