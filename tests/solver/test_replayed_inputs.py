"""`reverse reproduce` of a dump that replays, and what it takes to be confirmed."""
import random
import shutil
import subprocess

import pytest

from failures import plain_core, record_input, record_server, reproduce, scrub
from support import info, reverse

CHANCE = random.Random(1)
FILLER = b"".join(b"%x\n" % CHANCE.getrandbits(80) for _ in range(400))
NOTES, GIVEN = FILLER + b"a boom here\n" + FILLER, b"ready\nsteady\ngo\n"


@pytest.fixture
def home(tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "notes").write_bytes(NOTES)
    return home


@pytest.fixture
def dump(compiled, tmp_path, home):
    return record_input(tmp_path, [compiled("reading.c", "-O2")], GIVEN, "--buffer", "256K",
                        env={"FOLDER": str(home), "SPARE": "1"})


def copy_of_notes(folder, home):
    return folder / "files" / home.relative_to("/") / "notes"


def test_inputs_come_from_the_log_and_are_found_at_their_own_paths(dump, tmp_path, home):
    shutil.rmtree(home)
    result = reproduce(out := tmp_path / "out", dump)
    assert result["verified"] and result["queries"] == 0
    assert (copy_of_notes(out, home).read_bytes(), (out / "stdin").read_bytes()) == (NOTES, GIVEN)


def test_an_original_that_is_still_there_confirms_nothing(compiled, tmp_path, home):
    (home / "notes").write_bytes(b"boom")
    command = ["sh", "-c", f"echo go | FOLDER={home} $0", compiled("reading.c", "-O2")]
    dump = record_input(tmp_path, command, b"")
    result = reproduce(tmp_path / "out", dump, "--last", 1000, status=1)
    assert result["solved"] and result["verified"] is False and result["native"] == "exited with status 1"


def test_shrinking_leaves_what_the_failure_needs(dump, tmp_path, home):
    assert reproduce(out := tmp_path / "out", dump, "--shrink")["verified"]
    assert (copy_of_notes(out, home).read_bytes(), (out / "stdin").read_bytes()) == (b"boom", b"go")
    assert "FOLDER=" in (script := (out / "run").read_text()) and "SPARE" not in script


def test_connections_are_played_again(compiled, tmp_path):
    server = compiled("inputs.c", "-O2", "-w", "-Wl,-z,now", "-DCASE=server")
    result = reproduce(tmp_path / "out", record_server(tmp_path, server, 200, "--buffer", "256K"))
    assert result["verified"] and result["queries"] == 0 and len(list(tmp_path.glob("out/socket-*"))) == 201


def test_a_plain_core_is_looked_at_before_anything_is_solved(compiled, tmp_path, home, monkeypatch):
    (home / "notes").write_bytes(b"first\nthen a boom, and off we go\n")
    monkeypatch.setenv("FOLDER", str(home))
    core = plain_core(tmp_path, [compiled("reading.c", "-O2")], GIVEN)
    shutil.rmtree(home)
    result = reproduce(out := tmp_path / "out", core)
    assert result["verified"] and result["queries"] == 0
    assert b"a boom" in copy_of_notes(out, home).read_bytes()


def test_a_run_that_outgrew_its_ring_is_scrubbed_from_the_replay(compiled, tmp_path):
    (tmp_path / "notes").write_bytes(b"a boom for SECRET-5be1\n")
    dump = record_input(tmp_path, [compiled("reading.c", "-O2")], b"go\n", "--buffer", "256K",
                        env={"FOLDER": "."})
    assert info(dump, "--no-replay")["window"] < 500_000
    reverse("reproduce", report := scrub(dump), "-o", out := tmp_path / "out")
    assert (out / "stdin").read_bytes().startswith(b"go")
    (notes,) = out.glob("files/**/notes")
    assert b"SECRET" not in subprocess.check_output(["zstd", "-dc", report]) + notes.read_bytes()


def test_each_input_gets_its_own_part_of_the_core(tmp_path):
    (tmp_path / "both.c").write_text(
        '#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nint main(void) { char a[9], b[9]; '
        'return !fgets(a, 9, stdin) || strcmp(a, "open it\\n") || !fgets(b, 9, fopen("data", "r") ?: stdin) '
        '|| strcmp(b, "and die\\n") || (abort(), 0); }')
    subprocess.run(["gcc", "-o", "both", "both.c"], cwd=tmp_path, check=True)
    (tmp_path / "data").write_text("and die\n")
    result = reproduce(out := tmp_path / "out", plain_core(tmp_path, [tmp_path / "both"], b"open it\n"))
    assert result["verified"] and result["queries"] == 0 and 0 < result["trials"] < 20
    assert [(out / name).read_text() for name in ("stdin", "files/data")] == ["open it\n", "and die\n"]


def test_a_failure_that_needs_luck_is_run_until_it_comes(tmp_path):
    (tmp_path / "lucky.c").write_text(
        '#include <stdlib.h>\n#include <sys/stat.h>\n#include <unistd.h>\n'
        'int main(void) { if (mkdir("first", 0700) && mkdir("second", 0700)) abort(); }')
    subprocess.run(["gcc", "-o", "lucky", "lucky.c"], cwd=tmp_path, check=True)
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    result = reproduce(tmp_path / "out", record_input(tmp_path, [tmp_path / "lucky"], b""))
    assert result["verified"] and result["runs"] == 3


def test_a_list_that_has_lost_its_start_is_mended(tmp_path):
    (tmp_path / "list.c").write_text(
        '#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\nchar text[999];\n'
        'int main(void) { if (read(0, text, 998) > 0 && *text == 91 && strstr(text, "{boom}]")) '
        'memset(text, 0, 5), abort(); }')
    subprocess.run(["gcc", "-o", "list", "list.c"], cwd=tmp_path, check=True)
    core = plain_core(tmp_path, [tmp_path / "list"], b"[{lost: [1]}, " + b"{kept},\n" * 50 + b"{boom}]")
    result = reproduce(tmp_path / "out", core, "--timeout", 20)
    assert result["verified"] and result["queries"] == 0
    assert (tmp_path / "out" / "stdin").read_text().startswith("[{kept},")


def test_data_that_has_left_no_trace_is_made_up(tmp_path):
    (tmp_path / "count.c").write_text(
        '#include <stdlib.h>\n#include <unistd.h>\nint main(void) { int spaces = 0; '
        'for (char byte; read(0, &byte, 1) > 0;) if ((spaces += byte == 32) > 3000) abort(); }')
    subprocess.run(["gcc", "-o", "count", "count.c"], cwd=tmp_path, check=True)
    core = plain_core(tmp_path, [tmp_path / "count"], b"one word after another\n" * 2000)
    result = reproduce(tmp_path / "out", core, "--timeout", 20)
    assert result["verified"] and result["queries"] == 0


def test_made_up_data_takes_many_shapes(compiled, tmp_path):
    core = plain_core(tmp_path, [compiled("scripted.c", "-O2", "-w", "-DCASE=long_word")], b"x" * 70)
    result = reproduce(tmp_path / "out", core, "--timeout", 20)
    assert result["verified"] and result["queries"] == 0 and result["trials"] > 1


def test_the_last_command_is_tried_on_made_up_data(compiled, tmp_path):
    (tmp_path / "text").write_bytes(3 * FILLER)
    core = plain_core(tmp_path, [compiled("scripted.c", "-O2", "-w", "-DCASE=editor")], b"1,$p\n7j\nq\n")
    result = reproduce(tmp_path / "out", core, "--timeout", 60)
    assert result["verified"] and result["queries"] == 0 and not result["instructions"]
    assert b"7j" in (tmp_path / "out" / "stdin").read_bytes().splitlines()


def test_addresses_are_fixed_if_they_were_in_the_core(tmp_path):
    if subprocess.run(["setarch", "-R", "true"]).returncode:
        pytest.skip("address randomisation cannot be turned off here")
    (tmp_path / "low.c").write_text("int main(void) { if ((long)main >> 24 == 0x555555) *(int *)0 = 1; }")
    subprocess.run(["gcc", "-pie", "-fPIE", "-o", "low", "low.c"], cwd=tmp_path, check=True)
    result = reproduce(tmp_path / "out", plain_core(tmp_path, [tmp_path / "low"], b""), "--timeout", 10)
    assert result["verified"] and result["trials"] == result["runs"] == 1


def test_the_script_repeats_the_clock_and_random_bytes(compiled, tmp_path):
    program, drawn = compiled("drawing.c", "-O2"), tmp_path / "drawn"
    result = reproduce(out := tmp_path / "out", record_input(tmp_path, [program], b""))
    assert result["verified"] and result["runs"] == 1
    (out / "files" / "drawn").unlink()
    subprocess.run([out / "run"])
    assert (out / "files" / "drawn").read_bytes() == drawn.read_bytes()
    recorded = drawn.read_bytes()
    subprocess.run([program], cwd=tmp_path)
    assert drawn.read_bytes() != recorded
