"""Altering the event log of a dump, without the product's help."""
import struct
import subprocess

import cores
import support

CHECK = support.BUILD / "tests" / "replay" / "check_replay"


def zstd(data, *flags):
    return subprocess.run(["zstd", *flags], input=data, capture_output=True, check=True).stdout


def alter(dump, copy, change):
    """Copies a dump, with the events of each chunk passed through `change` and a valid checksum."""
    data, notes = dump.read_bytes(), []
    for owner, kind, body in cores.notes(dump):
        if kind == cores.LOG_CHUNK:
            events = change(zstd(body[struct.unpack_from("I", body)[0]:], "-d"))
            body = struct.pack("2I", 8, len(events)) + zstd(events)
        notes.append(cores.note(owner, kind, body))
    loads = [(each.address, each.size, each.permissions, data[each.offset:each.offset + each.stored])
             for each in cores.segments(dump) if each.type == cores.PT_LOAD]
    copy.write_bytes(cores.core(b"".join(notes), loads))
    return copy


def verdict(dump, *arguments, launcher=()):
    """What check_replay says. It must end in an orderly way."""
    result = support.run(*launcher, CHECK, dump, *arguments, status=None)
    assert result.returncode in (0, 1), result.stdout + result.stderr
    return result.stdout


def replays(dump):
    result = support.run(CHECK, dump, status=None)
    assert result.returncode == 0, result.stdout + result.stderr
    return True
