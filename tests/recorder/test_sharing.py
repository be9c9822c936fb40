"""Translations that pass from one process to the next."""
import os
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


def test_threads_that_race_in_moved_translations_replay(compiled, tmp_path):
    runs = run_script("./a; ./a; ./a crash", tmp_path, a=compiled(SOURCE, "-O2", "-pie", "-DTHREADS"))
    assert runs == [runs[0]] * 3
    assert logs.verdict(tmp_path / "a.dump").startswith("reproduced")


def test_a_file_that_is_rewritten_in_place_is_translated_anew(compiled, tmp_path):
    runs = run_script("./a; cp -p a old; cat b >a; touch -r old a; ./a", tmp_path,
                      a=compiled(SOURCE, "-O2", "-pie"), b=compiled(SOURCE, "-O2", "-pie", "-DVERSION=2"))
    assert [result for _, result in runs] == [7, 9]


def test_patched_code_stays_with_its_process(compiled, tmp_path):
    runs = run_script("./a; ./a patch; ./a", tmp_path, a=compiled(SOURCE, "-O2", "-pie"))
    assert [result for _, result in runs] == [7, 11, 7]
    assert runs[0][0] == runs[1][0] != runs[2][0]


@pytest.mark.parametrize("last", ["./a crash", "./a crash again"])
def test_a_process_that_unloads_libraries_leaves_its_translations(compiled, tmp_path, last):
    one, two = (compiled(SOURCE, "-O2", "-shared", "-fPIC", f"-DVERSION={each}") for each in (1, 2))
    runs = run_script(f"./a; {last}", tmp_path, a=compiled(SOURCE, "-O2", "-DUNLOADS"), one=one, two=two)
    assert runs == [runs[0]] * 2
    dump = tmp_path / "a.dump"
    assert logs.verdict(dump).startswith("reproduced")
    from_ring, replayed = (support.trace(dump, "--last", "60000", *flags) for flags in (["--no-replay"], []))
    assert [step["pc"] for step in from_ring] == [step["pc"] for step in replayed]


def test_a_process_cannot_write_its_translations(compiled, tmp_path):
    assert len(run_script("./a unprotect; ./a unprotect", tmp_path, a=compiled(SOURCE, "-O2", "-pie"))) == 2


def test_a_process_that_calls_the_vdso_leaves_its_translations(compiled, tmp_path):
    runs = run_script("export GLIBC_TUNABLES=glibc.pthread.rseq=0; ./a; ./a", tmp_path,
                      a=compiled(SOURCE, "-O2", "-pie"))
    assert runs[0] == runs[1]


def test_a_successor_may_have_an_rseq_area_where_the_first_had_none(compiled, tmp_path):
    runs = run_script("GLIBC_TUNABLES=glibc.pthread.rseq=0 ./a; ./a crash", tmp_path,
                      a=compiled(SOURCE, "-O2", "-static-pie"))
    assert runs[0] == runs[1]
    assert logs.verdict(tmp_path / "a.dump").startswith("reproduced")


def record_with_disk(program, folder, *flags):
    """Returns the files of translations, once the monitor has ended."""
    dump = folder / "a.dump"
    dump.unlink(missing_ok=True)
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    result = support.run(*support.REAPING, support.REVERSE, "record", "--backend",
                         "translate", "-o", dump, *flags, "--", program, "crash", env=environment)
    assert result.stdout.split()[2] == "7" and logs.verdict(dump).startswith("reproduced")
    return list(folder.glob("cache/reverse/code-*/*"))


def test_translations_on_disk_serve_a_later_recording(compiled, tmp_path):
    program = compiled(SOURCE, "-O2", "-pie")
    assert not record_with_disk(program, tmp_path, "--code-cache", "off")
    file, = record_with_disk(program, tmp_path)
    assert not (file.stat().st_mode | file.parent.stat().st_mode) & 0o077
    inode = file.stat().st_ino
    os.utime(file, (0, 0))
    assert record_with_disk(program, tmp_path) == [file]
    assert file.stat().st_ino == inode and file.stat().st_mtime > 0


@pytest.mark.parametrize("place", [0, 0.3, 0.999, None])
def test_a_damaged_file_of_translations_is_replaced(compiled, tmp_path, place):
    program = compiled(SOURCE, "-O2", "-static-pie")
    file, = record_with_disk(program, tmp_path)
    damaged = bytearray(file.read_bytes())
    if place is None:
        del damaged[len(damaged) // 2:]
    else:
        start = int(place * len(damaged))
        damaged[start:start + 64] = bytes(byte ^ 0xcc for byte in damaged[start:start + 64])
    file.write_bytes(damaged)
    assert record_with_disk(program, tmp_path) == [file] and file.read_bytes() != damaged


def test_the_oldest_translations_make_room(compiled, tmp_path):
    file, = record_with_disk(compiled(SOURCE, "-O2", "-static-pie"), tmp_path)
    old = file.with_name("old")
    old.write_bytes(bytes(4 << 20))
    os.utime(old, (0, 0))
    assert record_with_disk(compiled(SOURCE, "-O2", "-static-pie"), tmp_path, "--code-cache", "4M") == [file]


def test_stored_translations_can_be_outgrown(tmp_path):
    sizes = []
    for work in "", "use POSIX; use Data::Dumper; print Dumper(sort map { strftime('%c', gmtime) } 1 .. 9);":
        dump = tmp_path / f"{len(work)}.dump"
        support.run(*support.REAPING, support.REVERSE, "record", "--backend", "translate", "-o", dump, "--",
                    "perl", "-e", work + "kill SEGV => $$",
                    env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)})
        assert logs.verdict(dump).startswith("reproduced")
        file, = tmp_path.glob("reverse/code-*/*")
        sizes.append(file.stat().st_size)
    assert sizes[1] > 2 * sizes[0]
