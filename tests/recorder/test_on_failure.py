"""--on-failure: which processes of a suite leave a dump."""
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import support

SUITES = support.ROOT / "tests" / "programs" / "suites"
PAUSE = "34 "


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, compiled):
    monkeypatch.chdir(tmp_path)
    for variable in ("MAKEFLAGS", "PYTEST_CURRENT_TEST"):
        monkeypatch.delenv(variable, raising=False)
    for name in "passes fails fails_too three crashes skips spins stubborn_spins sleeps".split():
        shutil.copy(compiled("suites/check.c", "-O2"), name)
    Path("dumps").mkdir()


def suite(*command, flags=(), status=None):
    """The programs that left a dump, and what was said."""
    result = support.reverse("record", "--on-failure", "-o", "dumps/%e.%p.dump", *flags, "--", *command,
                             status=status)
    return sorted(path.name.split(".")[0] for path in Path("dumps").iterdir()), result.stderr


def needs(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


@pytest.mark.parametrize("script, dumped", [
    ("./passes; ./fails; exit $?", ["fails"]),
    ("./fails; ./crashes; ./passes; exit 0", []),
    ("./fails_too || true; grep -q nothing /dev/null; ./fails; exit $?", ["fails"]),
    ("./fails_too || true; exec ./fails", ["fails"]),
    ("for t in fails passes three crashes passes; do ./$t || bad=1; done; exit $bad",
     ["crashes", "fails", "three"]),
    ("sh -c './fails_too; exit 0'; timeout 100 env ./three; exit $?", ["three"]),
    ("./skips; yes | head -1; ./fails; exit 2", ["fails"]),
    ("./fails fails ./three; exit 2", ["fails"]),
    ("./fails_too three ./three; exit 2", ["three"]),
    ("./passes passes ./crashes; ./fails; exit 2", ["fails"]),
    ("exit 4", ["dash"]),
    ("gcc missing.c; exit $?", []),
])
def test_only_what_is_to_blame(script, dumped):
    assert suite("dash", "-c", script)[0] == dumped


def test_summary_gives_the_line_that_opens_the_dump():
    Path("dumps").rename("two words")
    said = support.reverse("record", "--on-failure", "-o", "two words/a.dump", "--", "sh", "-c",
                           "./three 'three ways'; exit 2", status=2).stderr
    assert re.search(r"failed, and left 1 dump:\nreverse: three \(pid \d+\) exited with status 3; wrote .*\n"
                     r"reverse:   command: ./three 'three ways'\n", said)
    opening = re.search(r"to open: reverse (.*)\n$", said)[1]
    shown = support.run("bash", "-c", f"{support.REVERSE} {opening} -batch 2>&1").stdout
    assert "The program exited" in shown
    assert support.info("two words/a.dump")["exit_status"] == 3
    report = support.reverse("explain", "two words/a.dump").stdout
    assert "exits with status 3" in report


def test_exit_status_is_explained():
    dump = support.record(Path("a.dump"), ["./fails"], "--on-failure")
    cause = support.reverse("explain", dump).stdout.split("From there")[0]
    assert f"check.c:{support.line_of('suites/check.c', 'bug')} in add" in cause


@pytest.mark.parametrize("flags, dumped", [([], ["fails"]), (["-k"], ["fails", "fails_too", "three"])])
def test_make(flags, dumped):
    Path("Makefile").write_text(
        "check: a b\na:\n\t./passes\n\t-./fails_too\n\ttrue && ./fails\nb:\n\t./three\n")
    assert suite("make", *flags, "check", status=2)[0] == dumped


def test_a_driver_that_reports_in_a_file():
    Path("driver").write_text('"$3" && r=PASS || r=$4\necho ":test-result: $r" > "$2"\n')
    script = ("sh driver --trs-file a.trs ./fails FAIL; sh driver --trs-file b.trs ./crashes XFAIL;"
              "sh driver --trs-file c.trs ./passes FAIL; exit 0")
    Path("Makefile").write_text(f"check:\n\t{script}\n\tgrep -q ERROR a.trs || exit 1\n")
    assert suite("make", "check", status=2)[0] == ["fails"]


@pytest.mark.long
def test_automake():
    needs("autoreconf", "automake")
    Path("configure.ac").write_text(
        "AC_INIT([a],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n")
    Path("Makefile.am").write_text("TESTS = crashes fails passes skips\nXFAIL_TESTS = crashes\n")
    support.run("sh", "-c", "autoreconf -i && ./configure")
    assert suite("make", "check", status=2)[0] == ["fails"]


@pytest.mark.parametrize("test", ["fails", pytest.param("spins", marks=pytest.mark.long)])
def test_ctest(test):
    limit = f"set_tests_properties({test} PROPERTIES TIMEOUT 3)" if test == "spins" else ""
    Path("CTestTestfile.cmake").write_text(f"add_test({test} ./{test})\nadd_test(passes ./passes)\n{limit}")
    assert suite("ctest", status=8)[0] == [test]


def test_ctest_knows_which_failures_are_expected():
    Path("script").write_text("#!/bin/sh\n./fails_too\nexit $?\n")
    Path("script").chmod(0o700)
    Path("CTestTestfile.cmake").write_text(
        'add_test(a ./three three)\nadd_test(b ./three "three ways")\nadd_test(c ./script)\n'
        "add_test(d ./fails)\nadd_test(e ./fails)\nset_tests_properties(a c d PROPERTIES WILL_FAIL TRUE)\n")
    programs, said = suite("ctest", status=8)
    # The two runs of one command cannot be told apart.
    assert programs == ["fails", "fails", "three"] and "three ways" in said


@pytest.mark.long
@pytest.mark.parametrize("test", ["fails", "spins", "stubborn_spins"])
def test_meson(test):
    expected = "test('three', find_program('./three'), should_fail: true)\n"
    Path("meson.build").write_text("project('a')\n" + expected + "".join(
        f"test('{name}', find_program('./{name}'), timeout: {3 if 'spins' in name else 0})\n"
        for name in (test, "skips", "passes")))
    support.run("meson", "setup", "build")
    assert suite("meson", "test", "-C", "build", status=1)[0] == [test]


@pytest.mark.long
@pytest.mark.parametrize("body, dumped", [("assert run('./fails') == 0", "fails"),
                                          ("assert 1 == 2", "python3")])
def test_pytest(body, dumped):
    Path("test_it.py").write_text("from subprocess import call as run\n"
                                  "def test_a(): assert run('./crashes')\n"
                                  f"def test_b(): {body}\n"
                                  "def test_c(): assert run('./three')\n")
    programs, said = suite(sys.executable, "-m", "pytest", "-q", "-p", "no:xdist", "test_it.py", status=1)
    assert programs == [dumped] and ("test:    test_it.py::test_b" in said) == (dumped == "fails")


@pytest.mark.long
def test_cargo():
    needs("cargo")
    Path("Cargo.toml").write_text(
        f'[package]\nname = "a"\nversion = "0.1.0"\n[lib]\npath = "{SUITES}/panics.rs"\n')
    support.run("cargo", "test", "--offline", "--no-run")
    assert len(suite("cargo", "test", "--offline", status=101)[0]) == 1
    report = support.reverse("explain", *Path("dumps").iterdir()).stdout
    assert f"panics.rs:{support.line_of('suites/panics.rs', 'index')}" in report and "b_fails" in report


@pytest.mark.long
def test_go_whose_test_is_deleted():
    needs("go")
    Path("go.mod").write_text("module sum\n")
    shutil.copy(SUITES / "sum_test.go", ".")
    support.run("go", "test", status=1)
    assert suite("go", "test", "-ldflags=-s=0 -w=0", flags=["--pack"], status=1)[0] == ["sum"]
    report = support.reverse("explain", *Path("dumps").iterdir()).stdout
    assert f"sum_test.go:{support.line_of('suites/sum_test.go', 'check')}" in report


@pytest.mark.parametrize("test, how", [("spins", "KILL"), ("spins", "TERM"), ("stubborn_spins", "KILL")])
@pytest.mark.parametrize("target", ["$!", "-$!"])
def test_killed_by_its_runner(test, how, target):
    start = f"./{test}" if target == "$!" else f"setsid sh -c './{test}; exit 0'"
    script = f"{start} & while [ ! -e started ]; do sleep 0.05; done; kill -s {how} -- {target}; wait $!; " \
             "until flock -n . true; do sleep 0.05; done; exit 1"
    script = script.replace(f"./{test}", f"flock -F . ./{test}")
    assert suite("dash", "-c", script, status=1)[0] == [test]
    [dump] = Path("dumps").iterdir()
    found = support.info(dump)
    assert found["signal"] == getattr(signal, "SIG" + how) and not found["replay"]["problem"]


def test_killed_from_outside_as_it_waits():
    command = [support.REVERSE, "record", "--on-failure", "-o", "a.dump", "--", "./sleeps"]
    with subprocess.Popen(command) as test:
        while not Path(f"/proc/{test.pid}/syscall").read_text().startswith(PAUSE):
            time.sleep(0.02)
        os.kill(test.pid, signal.SIGKILL)
    assert support.info("a.dump")["signal"] == signal.SIGKILL


@pytest.mark.long
def test_own_timeout_spares_the_shell():
    assert suite("dash", "-c", "./sleeps; exit 0", flags=["--timeout", "3"])[0] == ["sleeps"]


def test_pack_opens_without_the_program():
    assert suite("dash", "-c", "./fails; rm fails; exit 1", flags=["--pack"])[0] == ["fails"]
    [pack] = Path("dumps").glob("*.dump.tar.zst")
    assert "check.c:" in support.reverse("explain", pack).stdout


def test_with_repeat():
    script = "./fails_too; [ -e once ] && exec ./fails; touch once"
    assert suite("dash", "-c", script, flags=["--repeat", "3"], status=1)[0] == ["fails"]


@pytest.mark.parametrize("recipe", ["github.yml", "gitlab.yml", "Dockerfile"])
def test_recipe(recipe):
    Path("Makefile").write_text("check:\n\t./passes\n\t./fails\n")
    text = (support.ROOT / "examples" / "ci" / recipe).read_text()
    if recipe == "Dockerfile":
        command = json.loads(re.search("^CMD (.*)", text, re.MULTILINE)[1].replace("/dumps", "dumps"))
        command = [*support.in_namespaces("--pid", "--fork", "--mount-proc"), *command]
    else:
        command = ["bash", "-ec", re.search("mkdir .*", text)[0]]
    support.run(*command, status=2, env={"PATH": f"{support.REVERSE.parent}:{os.environ['PATH']}"})
    [pack] = Path("dumps").iterdir()
    Path("fails").unlink()
    assert support.info(pack)["modules"][0]["file"] and re.fullmatch(r"fails\.\d+\.tar\.zst", pack.name)
