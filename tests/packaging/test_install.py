"""Each way of installing gives a product that works outside the checkout."""
import os
import re
import shlex
import shutil
import signal

import pytest

import support
from support import BUILD, ROOT, run

CLEAN = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8"}
VERSION = re.search(r"version: '(.*)'", (ROOT / "meson.build").read_text())[1]


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*")
            if path.is_file() and ".git" not in path.parts}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it would be if all were committed."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "--git-dir", folder / ".git"]
    run("git", "init", folder, env=CLEAN)
    run(*git, "--work-tree", ROOT, "add", "--all", cwd=ROOT, env=CLEAN)
    run(*git, "commit", "-m", "Everything", cwd=folder, env=CLEAN)
    run(*git, "reset", "--hard", cwd=folder, env=CLEAN)
    return folder


@pytest.fixture(scope="module")
def unpacked(repository, tmp_path_factory):
    """The tarball, in which the Debian package has been built. Optimising would take much longer."""
    folder = tmp_path_factory.mktemp("tarball")
    run("git", "clone", repository, folder / "clone", env=CLEAN)
    run("meson", "setup", "../build", cwd=folder / "clone", env=CLEAN)
    run("meson", "dist", "-C", folder / "build", "--no-tests", "--formats", "gztar", env=CLEAN)
    run("tar", "xf", folder / "build" / "meson-dist" / f"reverse-{VERSION}.tar.gz", cwd=folder)
    source = folder / f"reverse-{VERSION}"
    assert files_in(source) == files_in(folder / "clone")
    run("dpkg-buildpackage", "--build=binary", "--no-sign", "-Zgzip", cwd=source, timeout=1200,
        env=CLEAN | {"DEB_BUILD_OPTIONS": "noopt noautodbgsym nodwz", "DEB_CFLAGS_STRIP": "-g"})
    return source


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    program = tmp_path_factory.mktemp("bank") / "bank"
    run("gcc", "-g", "-O2", "-o", program, ROOT / "examples" / "bank.c")
    return program


def install(build, root):
    run("meson", "install", "-C", build, "--no-rebuild", "--destdir", root, env=CLEAN)
    return root


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    [command] = install(BUILD, tmp_path_factory.mktemp("root")).glob("**/bin/reverse")
    return command.parents[1]


def find_the_cause(command, bank, folder, **variables):
    options = {"cwd": folder, "env": CLEAN | variables}
    run(command, "record", "-o", "a.dump", bank, status=-signal.SIGSEGV, **options)
    answers = support.dialogue([command, "gdb", "a.dump"], [
        "watch -location customer->account", "reverse-continue",
        "python import reverse_gdb; print(reverse_gdb.__file__)"], **options)
    assert "*letter++ = *name++" in answers[1] and str(command.parents[1]) in answers[2]
    assert "a replay of the whole run" in run(command, "info", "a.dump", **options).stdout
    assert "in rename_customer" in run(command, "explain", "a.dump", **options).stdout
    assert str(command.parents[1]) in re.search("libreverse.*", run("ldd", command, **options).stdout)[0]


def find_the_call(python, dump, **variables):
    """Returns where the package was found."""
    script = """if True:
        import reverse, sys
        with reverse.open(sys.argv[1]) as history:
            print(len(list(history.calls("rename_customer*"))), reverse.__file__)"""
    count, place = run(*python, "-Bc", script, dump, cwd=dump.parent,
                       env=CLEAN | variables).stdout.split(maxsplit=1)
    assert count == "1"
    return place


def test_from_this_checkout(prefix, bank, tmp_path):
    find_the_cause(prefix / "bin" / "reverse", bank, tmp_path)
    assert "self-test passed" in run(prefix / "bin" / "reverse", "doctor", "--self-test", env=CLEAN).stdout


@pytest.mark.long
def test_relocatable_tarball(bank, tmp_path):
    run("python3", ROOT / "packaging" / "tarball.py", BUILD, tmp_path / "a.tar.gz")
    run("tar", "xf", "a.tar.gz", cwd=tmp_path)
    tree = (tmp_path / "reverse").rename(tmp_path / "moved here")
    find_the_cause(tree / "bin" / "reverse", bank, tmp_path)
    find_the_call(["python3"], tmp_path / "a.dump", PYTHONPATH=tree / "share/reverse/python")
    found = re.findall(r"(\S+) => (.*) \(", run("ldd", tree / "bin" / "reverse", env=CLEAN).stdout)
    assert {name.split(".")[0] for name, path in found if not path.startswith(str(tree))} <= {
        "libc", "libm", "libpthread", "libstdc++", "libgcc_s"}
    assert (tree / "share/doc/reverse/licences/libipt2").exists()
    assert any(tree.glob("lib/**/libunicorn.so.2")) == (b"libunicorn" in next(
        tree.glob("lib/**/libreverse.so.*.*")).read_bytes())
    if os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.36":
        needs = run("objdump", "-p", tree / "bin" / "reverse", *tree.glob("lib/**/*.so*")).stdout
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 34


@pytest.mark.long
def test_from_a_tarball(unpacked, bank, tmp_path):
    [build] = unpacked.glob("obj-*")
    find_the_cause(install(build, tmp_path / "root") / "usr" / "bin" / "reverse", bank, tmp_path)


@pytest.mark.long
def test_debian_package(unpacked, bank, tmp_path):
    package = unpacked.parent / f"reverse_{VERSION}_amd64.deb"
    run("dpkg", "-x", package, tmp_path / "root")
    usr = tmp_path / "root" / "usr"
    find_the_cause(usr / "bin" / "reverse", bank, tmp_path)
    assert "libipt" in run("dpkg-deb", "--field", package, "Depends").stdout
    assert (usr / "share/man/man1/reverse.1.gz").exists() and (usr / "include" / "reverse.h").exists()
    link = tmp_path / "root/etc/gdb/gdbinit.d/reverse.py"
    assert os.readlink(link) == "/usr/share/reverse/gdb/reverse-gdb.py"
    packages = usr / "lib/python3/dist-packages"
    assert find_the_call(["python3"], tmp_path / "a.dump", PYTHONPATH=packages).startswith(str(packages))


@pytest.mark.long
@pytest.mark.parametrize("is_built", [False, True], ids=["git", "wheel"])
def test_pip(repository, bank, tmp_path, is_built):
    venv, source = tmp_path / "venv", f"git+file://{repository}"
    run("python3", "-m", "venv", "--without-pip", venv, env=CLEAN)
    pip = ["python3", "-m", "pip", "--python", venv / "bin" / "python", "--no-cache-dir"]
    options = {"cwd": tmp_path, "timeout": 1200, "env": CLEAN | {"CFLAGS": "-O0 -g0"}}
    if is_built:
        run(*pip, "wheel", "--no-index", source, **options)
        [source] = tmp_path.glob("*.whl")
    run(*pip, "install", "--no-index", source, **options)
    find_the_cause(venv / "bin" / "reverse", bank, tmp_path)
    assert find_the_call([venv / "bin" / "python"], tmp_path / "a.dump").startswith(str(venv))
    run(*pip, "uninstall", "--yes", "reverse", cwd=tmp_path, env=CLEAN)
    assert not [path for path in files_in(venv) if "reverse" in str(path) and path.suffix != ".pyc"]


@pytest.fixture(scope="module")
def dump(bank):
    return support.record(bank.with_suffix(".dump"), [bank])


def test_gdb_and_python_find_a_system_install(prefix, bank, dump):
    if prefix.parts[-2:] != ("usr", "local"):
        pytest.skip("the build has another prefix")
    # Only these commands see the two folders at their true places.
    script = 'mount --bind "$0/usr/local" /usr/local && mount --bind "$0/etc/gdb" /etc/gdb && exec "$@"'
    inside = [*support.in_namespaces("--mount"), "sh", "-c", script, prefix.parents[1]]
    shown = run(*inside, "gdb", "-batch", "-nh", "-ex", "watch -location customer->account",
                "-ex", "reverse-continue", bank, dump, env=CLEAN)
    assert "*letter++ = *name++" in shown.stdout, shown.stderr
    assert find_the_call([*inside, "python3"], dump).startswith("/usr/local/")


def test_c_program_builds_with_pkg_config(prefix, dump, tmp_path):
    [description] = prefix.glob("**/pkgconfig/reverse.pc")
    flags = run("pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", description).stdout
    client = support.compile_program("client.c", tmp_path, *flags.split(), "-std=c99", "-Wall", "-Werror")
    assert re.search(r"NEEDED +libreverse\.so\.\d+\n", run("objdump", "-p", client).stdout)
    assert run(client, dump, env={"LD_LIBRARY_PATH": description.parents[1]}).stdout == "main\n"


def options_of_commands():
    names = re.findall(r"^  (\S+) ", support.reverse("--help").stdout, re.MULTILINE)
    assert "record" in names
    option = re.compile(r"^ +(?:-\w, )?(--[a-z-]+)", re.MULTILINE)
    return {name: set(option.findall(support.reverse("help", name).stdout)) for name in names}


def test_manual_page_has_every_command_and_option(prefix):
    page = run("man", "--warnings", "-l", prefix / "share/man/man1/reverse.1", env=CLEAN)
    assert page.stderr == ""
    sections = dict(re.findall(r"^   (\w+)\n(.*?)(?=^ {0,3}\w)", page.stdout, re.MULTILINE | re.DOTALL))
    for name, options in options_of_commands().items():
        assert re.search(f"reverse +{name}", sections[name])
        assert options <= set(re.findall("--[a-z-]+", sections[name]))


def complete(prefix, *words):
    script = ('source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
              '_reverse "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"')
    return set(run("bash", "-c", script, prefix / "share/bash-completion/completions/reverse",
                   prefix / "bin" / "reverse", *words, env=CLEAN).stdout.split())


def test_completion(prefix):
    for name, options in options_of_commands().items():
        assert name in complete(prefix, name[:2])
        assert complete(prefix, name, "x", "--") == options | {"--help"}
    for command, option in [("record", "--backend"), ("record", "--values"), ("info", "--trust")]:
        refusal = support.reverse(command, option, "?", status=2).stderr
        choices = re.search("(?:must be|takes) (.*?)(, not| or a file)", refusal)[1]
        assert complete(prefix, command, option, "") == set(re.split(", | or ", choices))
    assert "gdb" in complete(prefix, "record", "--", "gd") and not complete(prefix, "info", "")
    assert str(os.getpid()) in complete(prefix, "snap", "")


def test_example_service(prefix, bank, tmp_path):
    unit = (prefix / "share/doc/reverse/examples/recorded.service").read_text()
    unit = unit.replace("=reverse ", f"={prefix}/bin/reverse ").replace("/usr/local/bin/server", str(bank))
    command = re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1]
    run(*shlex.split(command.replace("${STATE_DIRECTORY}", str(tmp_path)).replace("%%", "%")),
        status=-signal.SIGSEGV, cwd=bank.parent)
    assert [re.sub(r"\d+", "N", path.name) for path in tmp_path.iterdir()] == ["bank.N.N.dump"]
    if shutil.which("systemd-analyze"):
        (tmp_path / "a.service").write_text(unit)
        assert "a.service" not in run("systemd-analyze", "verify", tmp_path / "a.service").stderr
