"""Reports of interpreters and of long runs, and what they keep secret."""
import base64
import json
import random
import shutil
import subprocess

import pytest

from failures import CHAIN_INPUT, record_input, reproduce, scrub
from support import reverse


@pytest.fixture(scope="module")
def names(compiled):
    return compiled("names.c", "-O2")


def test_an_interpreter_is_solved_and_its_secrets_are_kept(names, tmp_path):
    secrets = [base64.b32encode(random.Random(seed).randbytes(10)) for seed in range(42)]
    script = b"".join(b"+ %s\n" % name for name in secrets[2:]) + b"# %s\n# %s\n" % (secrets[0], secrets[1])
    script += b"? %s\n- %s\n? %s\n? %s\n" % (secrets[5], secrets[9], secrets[20], secrets[9])
    report = scrub(record_input(tmp_path, [names], script))
    result = reproduce(tmp_path / "out", report, "--timeout", 60)
    assert result["verified"] and result["retreats"] == 0
    made = (tmp_path / "out" / "stdin").read_bytes()
    lines = made.splitlines()
    assert len(made) == len(script) and lines[-1][2:] == lines[-3][2:] == lines[7][2:] != lines[-2][2:]
    given_away = subprocess.check_output(["zstd", "-dc", report]) + made
    assert not any(secret[at:at + 4] in given_away for secret in secrets for at in range(len(secret) - 3))
    assert sum(old == new for old, new in zip(script, made)) < 4 * len(lines) + 20


def test_short_names_leave_no_trace(compiled, tmp_path):
    """Without a seed, two runs differ only in their names, so equal keys show that none depends on them."""
    program, made = compiled("names.c", "-O2", "-DUNSEEDED"), {}
    for number, (first, second, third) in enumerate([(b"k", b"pw", b"4711"), (b"Q", b"x9", b"anna")]):
        script = b"+ %s\n+ %s\n- %s\n? %s\n*\n? %s\n" % (first, second, third, second, third)
        dump = record_input(tmp_path, [program], script, name=f"{number}.dump")
        for flags in (), ("--all-slots",):
            report, folder = scrub(dump, *flags, name=f"{number}{len(flags)}.report"), tmp_path / "out"
            assert reproduce(folder, report)["verified"]
            made[number, bool(flags)] = (folder / "stdin").read_bytes()
            shutil.rmtree(folder)
    assert made[0, False] == made[1, False] and made[0, True] != made[1, True]


def test_a_name_that_only_the_walk_knows_is_withheld(compiled, tmp_path):
    """An argument of a system call is taken from the replay, which tells the reader nothing."""
    script = b"- a name that is long\n@ k\n? a name that is long\n"
    dump = record_input(tmp_path, [compiled("names.c", "-O2", "-DUNSEEDED")], script)
    report = scrub(dump)
    assert report.read_bytes() != scrub(dump, "--all-slots", name="all.report").read_bytes()
    assert reproduce(tmp_path / "out", report)["verified"]


def test_lua_with_short_names(tmp_path):
    (tmp_path / "script").write_text("""local pin = {}
        local function add(t, k, v) t[k] = v end
        for _, w in ipairs({"q7", "zx9", "bob"}) do add(pin, w, #w) end
        if pin.bob then debug.setfenv(io.read, {}); io.read() end""")
    report = scrub(record_input(tmp_path, ["lua5.1", "script"], b""))
    assert reproduce(tmp_path / "out", report, "--timeout", 60)["verified"]
    made, = (path.read_bytes() for path in (tmp_path / "out" / "files").iterdir())
    assert b"setfenv" in made and not any(name in made for name in (b"pin", b"q7", b"zx9", b"bob"))


def test_an_exit_is_confirmed_only_by_its_code(tmp_path):
    dump = record_input(tmp_path, ["dash", "-c", "read code; exit $code"], b"7\n", "--on-exit")
    assert reproduce(tmp_path / "out", scrub(dump))["native"] == "exited with status 7"
    dump = record_input(tmp_path, ["dash", "-c", "test -p /dev/stdout && exit 3"], b"", "--on-exit",
                        name="piped.dump")
    assert reproduce(tmp_path / "again", dump, status=1)["native"] == "exited with status 1"


def test_a_program_that_overwrites_its_arguments(tmp_path):
    (tmp_path / "title.c").write_text(
        '#include <stdlib.h>\n#include <string.h>\nint main(int count, char **words) { '
        'int fails = *words[1] == 33; memmove(words[0], words[2], 7); words[1][1] = 0; words[2] = 0; '
        'if (fails) abort(); }')
    subprocess.run(["gcc", "-o", "title", "title.c"], cwd=tmp_path, check=True)
    report = scrub(record_input(tmp_path, [tmp_path / "title", "!now", "SECRET"], b""))
    assert reproduce(tmp_path / "out", report)["verified"]
    assert b"SECRET" not in subprocess.check_output(["zstd", "-dc", report])


def test_a_title_stays_out_of_a_report_from_the_ring(tmp_path):
    (tmp_path / "title.c").write_text(
        '#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\nint main(int count, char **words) { '
        'read(0, words[0], strlen(words[0]) + 20); abort(); }')
    subprocess.run(["gcc", "-w", "-o", "title", "title.c"], cwd=tmp_path, check=True)
    dump = record_input(tmp_path, ["./title"], b"SECRET for SECRET=1", "--history", "off",
                        env={"FIRST_VARIABLE": "with a long value"})
    assert b"SECRET" not in subprocess.check_output(["zstd", "-dc", report := scrub(dump)])
    assert reproduce(tmp_path / "out", report)["verified"]


def test_a_run_that_is_too_long_to_walk_is_still_solved(names, tmp_path):
    script = b"- first\n~\n~\n~\n" + (b"=" * 70 + b"\n") * 60 + b"? first\n"
    dump = record_input(tmp_path, [names], script)
    made = json.loads(reverse("scrub", dump, "--json", "--all-slots").stdout)
    assert made["instructions"] > 1 << 24 and made["outcomes"] > 3_000_000
    assert reproduce(tmp_path / "out", made["report"], "--timeout", 60)["verified"]
    assert len((tmp_path / "out" / "stdin").read_bytes()) == len(script)


def test_a_table_that_the_walk_never_saw_stays_out_of_the_report(compiled, tmp_path):
    """Counting the names after the walk has ended passes over their slots."""
    program, outcomes = compiled("names.c", "-O2", "-DUNSEEDED"), {}
    for name, lines in ("passing", b"*\n"), ("idle", b"=\n"):
        script = b"- k\n" + b"~\n" * 4 + lines + b"? k\n"
        dump = record_input(tmp_path, [program], script, name=f"{name}.dump")
        made = json.loads(reverse("scrub", dump, "--json").stdout)
        assert made["instructions"] > 1 << 26
        outcomes[name] = made["outcomes"]
    assert abs(outcomes["passing"] - outcomes["idle"]) < 10


def report_of(compiled, tmp_path, case, script, *flags):
    program = compiled("scripted.c", "-O2", "-w", f"-DCASE={case}")
    return scrub(record_input(tmp_path, [program], script, *flags))


def test_a_pointer_that_a_conditional_move_chose_is_told(compiled, tmp_path):
    names = random.Random(1).sample(range(1000, 9999), 30)
    script = b"".join(b"%d\n" % name for name in names + names[20:21])
    result = reproduce(tmp_path / "out", report_of(compiled, tmp_path, "tree", script), "--timeout", 20)
    assert result["verified"] and result["retreats"] == 0


def test_conditional_moves_do_not_spell_out_the_bits_of_a_secret(compiled, tmp_path):
    report = report_of(compiled, tmp_path, "ladder", b"SECRET-5be1-x\n")
    assert reproduce(tmp_path / "out", report)["verified"]
    assert b"SEC" not in (tmp_path / "out" / "stdin").read_bytes()


def test_decoys_may_meet_other_names_than_the_true_ones_did(compiled, tmp_path):
    words, chance = "if else while for do break next in print sub split length".split(), random.Random(1)
    names = [name for letter in "abcdfghjkmnoqrtuvw" for name in (letter, chance.choice(words))]
    script = "\n".join([*names, *words, "exit\n"]).encode()
    result = reproduce(tmp_path / "out", report_of(compiled, tmp_path, "keywords", script), "--timeout", 20)
    assert result["verified"] and result["retreats"] < 300


def test_what_is_written_to_a_file_is_read_back(compiled, tmp_path):
    report = report_of(compiled, tmp_path, "scratch", b"a SECRET\nfound again\n")
    assert reproduce(tmp_path / "out", report, "--timeout", 20)["verified"]
    assert b"SECRET" not in (tmp_path / "out" / "stdin").read_bytes()


def test_a_native_run_may_do_without_a_hard_constraint(compiled, tmp_path):
    report = report_of(compiled, tmp_path, "checksum", b"a text that only a checksum sees!")
    result = reproduce(tmp_path / "out", report, "--effort", "10K")
    assert result["verified"] and result["trials"]
    alone = reverse("reproduce", report, "-o", tmp_path / "alone", "--effort", "10K", status=1)
    assert "stalled" in alone.stderr


def test_a_search_that_runs_out_of_time_asks_for_values(compiled, tmp_path):
    report = report_of(compiled, tmp_path, "slow", b"x" * 4096, "--on-exit")
    result = reproduce(tmp_path / "out", report, "--timeout", 2, status=1)
    assert "the time ran out" in result["problem"] and result["new_values"]


def test_the_same_dump_gives_the_values_that_a_stall_asks_for(compiled, tmp_path):
    program = compiled("inputs.c", "-O2", "-w", "-Wl,-z,now", "-DCASE=chain")
    dump, values = record_input(tmp_path, [program], CHAIN_INPUT), []
    for round in range(1, 6):
        report = scrub(dump, *values, name=f"{round}.report")
        result = reproduce(tmp_path / "out", report, "--effort", 1, status=None)
        values = ["--values", tmp_path / "out" / "values"]
        if result["solved"]:
            break
    assert result["verified"] and round > 1
    (tmp_path / "wrong").write_text("another+0x10 rax\n")
    assert "had not loaded" in reverse("scrub", dump, "--values", tmp_path / "wrong", status=1).stderr


def test_the_loaders_cache_may_differ(names, tmp_path):
    report = scrub(record_input(tmp_path, [names], b"- a name\n? a name\n"))
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc" / "ld.so.cache").write_bytes(b"another machine's")
    result = reproduce(tmp_path / "out", report, "--sysroot", tmp_path)
    assert result["verified"] and not result["unmet_constraints"]
