"""Dumps of strangers, and files beyond the limits. See security.md and limits.md in docs/reference."""
import io
import os
import re
import resource
import shutil
import struct
import subprocess
import tarfile

import pytest

import captures
import cores
import hardware
import support
from support import reverse, run

NASTY = "a b\x1b]0;title\x07\x1b[2J\n$(touch ran)`touch ran`'\";touch ran;\u202e"


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (512 << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)


def refusal(*arguments):
    return reverse(*arguments, status=1, preexec_fn=capped).stderr


def parts_of(dump):
    data = dump.read_bytes()
    return (b"".join(cores.note(*note) for note in cores.notes(dump)),
            [(each.address, each.size, each.permissions, data[each.offset:each.offset + each.stored])
             for each in cores.segments(dump) if each.type == cores.PT_LOAD])


def altered(dump, path, notes=b"", loads=()):
    old_notes, old_loads = parts_of(dump)
    path.write_bytes(cores.core(old_notes + notes, [*loads, *old_loads]))
    return path


def with_zeros(start, gibibytes):
    """A zstd frame. Four bytes of it make 128 KiB of zeros."""
    return (b"\x28\xb5\x2f\xfd\x00\x58" + struct.pack("<I", len(start) << 3)[:3] + start +
            struct.pack("<I", 1 << 17 << 3 | 2) * (gibibytes << 13))


@pytest.mark.long
def test_more_than_65535_segments(stepped, tmp_path):
    plain = hardware.plain_core(stepped("returned"), tmp_path / "plain")
    core = altered(plain, tmp_path / "core",
                   loads=[(0x10000000 + 8192 * i, 4096, 6, struct.pack("Q", i)) for i in range(70000)])
    original = captures.Run(stepped("returned"))
    (tmp_path / "trace").write_bytes(captures.Machine(original, "thread").rings[original.pid].bytes)
    for name in ("whole", "cut"):
        reverse("import", "--core", core, "--pt", f"{original.pid}={tmp_path}/trace", "-o", tmp_path / name,
                preexec_fn=capped)
        assert [line["pc"] for line in support.trace(tmp_path / name)] == [hex(step.address)
                                                                           for step in original.steps]
        # The kernel writes the count last.
        core.write_bytes(core.read_bytes()[:-100])
    assert "= 69999" in support.debug(tmp_path / "cut", f"print *(long *){0x10000000 + 8192 * 69999}")[0]
    assert "cut short" in support.info(tmp_path / "cut", "--last", "1")["warnings"][0]


def test_compressed_core_that_is_cut_short(stepped, tmp_path):
    filler = (0x10000000, 1 << 20, 6, os.urandom(1 << 20))
    notes, loads = parts_of(stepped("returned"))
    for packer in ("zstd", "xz", "lz4 -B4"):
        packed = subprocess.run([*packer.split(), "-1"], input=cores.core(notes, [*loads, filler]),
                                capture_output=True, check=True)
        (tmp_path / "cut").write_bytes(packed.stdout[:-300000])
        assert "cut short" in support.info(tmp_path / "cut", "--last", "1")["warnings"][0]
    assert not re.search(r"= -?\d", support.debug(tmp_path / "cut", "print *(long *)0x100ffff0")[0])


@pytest.mark.parametrize("notes, cause", [
    (lambda: b"".join(cores.note(b"REVERSE", cores.THREAD, struct.pack("2I", 8, 1 << 24 | tid))
                      for tid in range(1 << 16)),
     "limit of 65536 threads"),
    (lambda: cores.note(b"REVERSE", cores.MAPPING, struct.pack("I", 4)) * (1 << 20),
     "limit of 524288 mappings")])
def test_counts_beyond_the_limits(stepped, tmp_path, notes, cause):
    assert cause in refusal("info", altered(stepped("returned"), tmp_path / "dump", notes()))


def test_chunk_that_only_claims_instructions_is_a_gap(stepped, tmp_path):
    chunk = cores.note(b"REVERSE", cores.CHUNK, struct.pack("2IQ6IQ", 48, 1, 0, 0, 0, 1, 1 << 30, 0, 0, 0))
    info = support.info(altered(stepped("returned"), tmp_path / "dump", chunk))
    assert len(info["gaps"]) == 1 and info["window"] == support.info(stepped("returned"))["window"] + 1


def test_segments_beyond_the_limit(stepped, tmp_path):
    data = bytearray(cores.core(parts_of(stepped("returned"))[0],
                                [(4096 * i, 1, 4, b"") for i in range(1 << 16)]))
    struct.pack_into("I", data, len(data) - 20, 1 << 31)
    (tmp_path / "core").write_bytes(data)
    assert "limit of 4194304" in refusal("info", tmp_path / "core")


def test_unpacked_size_beyond_the_limit(tmp_path):
    data = bytearray(cores.core(b"", [(4096, 1 << 41, 6, b"")]))
    struct.pack_into("Q", data, 64 + 56 + 32, 1 << 41)
    (tmp_path / "core").write_bytes(with_zeros(data, 100))
    assert "limit of 1024 GiB" in refusal("info", tmp_path / "core")
    (tmp_path / "core").write_bytes(with_zeros(cores.core(b"", []), 100))
    assert "no threads" in refusal("info", tmp_path / "core")
    (tmp_path / "core").write_bytes(with_zeros(b"other", 100))
    assert "limit of 4 GiB" in refusal("info", tmp_path / "core")


def test_bundle_beyond_the_limits(tmp_path):
    for text, cause in [("[" * 100000, "maximum parsing depth"), (" " * (17 << 20), "limit of 16 MiB")]:
        (tmp_path / "trace.json").write_text(text)
        assert cause in refusal("import", "--bundle", tmp_path, "-o", tmp_path / "dump")
    captures.write_json(tmp_path / "trace.json",
                        {"type": "intel-pt",
                         "processes": [{"pid": 1, "threads": [{"tid": 1, "iptTrace": "a"}]}]})
    run("truncate", "-s", "3G", tmp_path / "a")
    assert "limit of 2 GiB" in refusal("import", "--bundle", tmp_path, "-o", tmp_path / "dump")


def test_packet_beyond_the_limit(stepped):
    packets = "$QStartNoAckMode#b0$m" + "0" * (1 << 24) + "#00$qAttached#00"
    assert reverse("serve", stepped("returned"), input=packets,
                   preexec_fn=capped).stdout == "+$OK#9a$#00$1#31"


def test_huge_core_is_mapped_and_not_read(stepped, tmp_path):
    notes, loads = parts_of(stepped("returned"))
    data = bytearray(cores.core(notes, [*loads, (1 << 40, 10 << 30, 6, b"")]))
    struct.pack_into("Q", data, 64 + 56 * (len(loads) + 1) + 32, 10 << 30)
    (tmp_path / "dump").write_bytes(data)
    os.truncate(tmp_path / "dump", len(data) + (10 << 30))
    assert "warning" not in reverse("info", tmp_path / "dump", preexec_fn=capped).stderr


def test_loops_in_the_link_map_and_the_stack_end(stepped, tmp_path):
    dump = stepped("returned", "-O0")
    answers = support.debug(dump, "print/x *(long *)((char *)&_r_debug + 8)", "print/x $rbp")
    link_map, frame = (int(re.search("= (0x\\w+)", answer)[1], 16) for answer in answers)
    data = bytearray(hardware.plain_core(dump, tmp_path / "core").read_bytes())
    for address, value in [(link_map + 24, link_map), (frame, frame),
                           (frame + 8, cores.registers(dump)["rip"])]:
        segment = next(each for each in cores.segments(dump) if address - each.address in range(each.stored))
        struct.pack_into("Q", data, segment.offset + address - segment.address, value)
    (tmp_path / "core").write_bytes(data)
    assert support.debug(tmp_path / "core", "bt")[0].count("first_letter") < 5


def test_text_of_a_dump_stays_text(compiled, tmp_path):
    folder = tmp_path / NASTY
    folder.mkdir()
    library = shutil.copy(compiled("parcel.c", "-DLIBRARY", "-shared", "-fPIC"), folder / (NASTY + ".so"))
    program = support.compile_program("parcel.c", tmp_path, library).rename(folder / NASTY)
    recorded = support.record(tmp_path / "recorded", [program, NASTY], "--backend", "translate")
    dump = altered(recorded, tmp_path / "dump",
                   cores.note(b"REVERSE", cores.WARNING, struct.pack("I", 4) + NASTY.encode() + b"\0"))
    shown = ["bt", "info sharedlibrary", "info inferiors", "info proc mappings", "reverse-stepi"]
    gdb = ["-nx", "-batch", *(word for command in shown for word in ("-ex", command))]
    reverse("pack", dump, "-o", tmp_path / "pack")
    for source, has_files in [(dump, True), (tmp_path / "pack", True), (dump, False)]:
        for command in (["info"], ["info", "--json"], ["trace", "--last", "50"], ["explain"], ["triage"],
                        ["gdb", *gdb]):
            result = reverse(command[0], source, *command[1:], status=None, cwd=tmp_path)
            assert not re.search("[\x1b\x07\u202e]", result.stdout + result.stderr), (command, result)
            assert ("first_letter" in result.stdout) == has_files or command[0] in ("info", "trace"), \
                (command, result)
        shutil.rmtree(folder, ignore_errors=True)
    assert not list(tmp_path.rglob("ran"))


def repacked(pack, path, change):
    """`change` takes the members, each with its contents, and gives those of the new pack."""
    plain = subprocess.run(["zstd", "-dc", pack], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(plain)) as old, tarfile.open(path, "w",
                                                                      format=tarfile.GNU_FORMAT) as new:
        for member, contents in change([(member, old.extractfile(member).read())
                                        for member in old if "libc" not in member.name]):
            member.size = len(contents)
            new.addfile(member, io.BytesIO(contents))
    return path


def test_no_script_is_loaded_from_a_dump(tmp_path):
    script = f"open('{tmp_path}/ran', 'w')"
    (tmp_path / "script.s").write_text(
        f'.section .debug_gdb_scripts, "MS", @progbits, 1\n.byte 4\n.asciz "name\\n{script}"\n'
        '.section .note.GNU-stack, "", @progbits\n')
    program = support.compile_program("crashes.c", tmp_path, tmp_path / "script.s")
    dump = support.record(tmp_path / "dump", [program, "returned"], "--backend", "translate")
    trusting = ["-iex", "set auto-load safe-path /"]
    run("gdb", "-nx", "-batch", *trusting, program)
    (tmp_path / "ran").unlink()
    reverse("pack", dump, "-o", tmp_path / "pack")
    pack = repacked(tmp_path / "pack", tmp_path / "with scripts", lambda members: members + [
        (tarfile.TarInfo(member.name + "-gdb.py"), script.encode()) for member, _ in members])
    (tmp_path / "root").mkdir()
    program.rename(tmp_path / "root" / program.name)
    for source, flags in [(pack, []), (dump, ["--sysroot", tmp_path / "root"])]:
        assert "first_letter" in support.debug(source, "frame", flags=flags)[0]
        assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name, kind", [("root/../../../../../../../{outside}", tarfile.REGTYPE),
                                        ("{outside}", tarfile.REGTYPE),
                                        ("root/link", tarfile.SYMTYPE), ("root/link", tarfile.LNKTYPE),
                                        ("root/pipe", tarfile.FIFOTYPE)])
def test_unpacking_stays_in_its_folder(stepped, tmp_path, name, kind):
    member = tarfile.TarInfo(name.format(outside=tmp_path / "outside"))
    member.type, member.linkname = kind, str(tmp_path)
    with tarfile.open(tmp_path / "pack", "w", format=tarfile.GNU_FORMAT) as archive:
        archive.add(stepped("returned"), "dump")
        archive.addfile(member)
        archive.addfile(tarfile.TarInfo("root/link/outside"))
    result = reverse("info", tmp_path / "pack", status=1, env={"XDG_CACHE_HOME": tmp_path / "cache"})
    assert "not a plain file inside it" in result.stderr and os.listdir(tmp_path) == ["pack"]


def test_pipe_that_a_dump_names_does_not_block(tmp_path):
    program = support.compile_program("crashes.c", tmp_path)
    dump = support.record(tmp_path / "dump", [program, "returned"], "--backend", "translate")
    program.unlink()
    os.mkfifo(program)
    assert "is missing" in reverse("info", dump, "--last", "1", timeout=60).stderr
