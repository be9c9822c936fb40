"""Packets as Intel's manual gives them, where they say less than the path, or something else."""
import json
import struct

import pytest

import hardware
import support
from hardware import DISABLE, ENABLE, FUP, MODE_64, PSB, PSBEND, TIP

START = PSB + MODE_64 + PSBEND
LEAVE = bytes([DISABLE])


class Crash:
    """A program in assembly, and the steps and the core of its run."""

    def __init__(self, folder, assembly, *flags):
        self.folder = folder
        (folder / "p.s").write_text(f".globl _start\n{assembly}\n")
        support.run("gcc", "-nostdlib", "-static", "-o", folder / "p", folder / "p.s")
        dump = support.record(folder / "step.dump", [folder / "p"], "--backend", "step", *flags)
        self.steps = support.trace(dump)[1:]  # after the start of the thread
        self.core = hardware.plain_core(dump, folder / "core")
        self.at = {line.split()[2]: int(line.split()[0], 16)
                   for line in support.run("nm", folder / "p").stdout.splitlines()}

    def packet(self, kind, label):
        return bytes([kind | 3 << 5]) + struct.pack("<Q", self.at[label])[:6]

    def run(self, first, interrupted):
        return self.packet(ENABLE, first) + self.packet(FUP, interrupted) + LEAVE

    def decode(self, packets, as_bundle=False):
        """A bundle's packets are written anew, and raw ones are kept."""
        tid = self.steps[0]["tid"]
        (self.folder / "trace").write_bytes(packets)
        (self.folder / "trace.json").write_text(json.dumps({
            "type": "intel-pt",
            "cpuInfo": {"vendor": "GenuineIntel", "family": 6, "model": 173, "stepping": 0},
            "processes": [{"pid": tid, "threads": [{"tid": tid, "iptTrace": "trace"}]}]}))
        (self.folder / "pt.dump").unlink(missing_ok=True)
        source = ["--bundle", self.folder] if as_bundle else ["--pt", f"{tid}={self.folder / 'trace'}"]
        support.reverse("import", "--core", self.core, "-o", self.folder / "pt.dump", *source)
        return support.trace(self.folder / "pt.dump", "--trust", "exact")


def path(steps):
    return [step.get("event") or step["pc"] for step in steps]


@pytest.mark.parametrize("back", ["jmp again", "call again"])
def test_rounds_of_a_loop_without_packets_are_a_gap(tmp_path, back):
    crash = Crash(tmp_path, f"""
        _start: mov (%rsp), %rbx
                lea last(%rip), %rdi
        lead:   movq $0, (%rsp)
        again:  add $1, %rbx
        store:  movb $7, (%rdi)
                add $1, %rdi
                {back}
        .data
        .balign 4096
        .zero 4096 - 100
        last:   .zero 100""")
    steps = crash.decode(START + crash.run("_start", "lead") + crash.run("lead", "store"))
    assert path(steps) == path(crash.steps[:4]) + ["gap"]
    assert "?" in (steps[3]["reads"]["rbx"] or "?")


def test_a_loop_that_changes_nothing_is_no_gap(tmp_path):
    crash = Crash(tmp_path, """
        _start: mov (%rsp), %rbx
                add $5, %rbx
        again:  jmp again""", "--max-steps", "10")
    steps = crash.decode(START + crash.run("_start", "again"))
    assert "gap" not in path(steps) and int(steps[1]["reads"]["rbx"], 16) == 1


def test_software_interrupts_complete(tmp_path):
    crash = Crash(tmp_path, """
        _start: mov (%rsp), %rbx
                mov $13, %eax
                mov $5, %edi
                lea action(%rip), %rsi
                mov $8, %r10d
                syscall
        set:    add $5, %rbx
        first:  int3
        after:  inc %rbx
        second: int3
                ud2
        handler: ret
        back:   mov $15, %eax
                syscall
        .data
        action: .quad handler, 0x84000000, back, 0  # SA_RESETHAND | SA_RESTORER""")
    steps = crash.decode(START + crash.packet(ENABLE, "_start") + LEAVE + crash.run("set", "first") +
                         crash.run("first", "first") + crash.packet(ENABLE, "handler") +
                         crash.packet(TIP, "back") + LEAVE + crash.run("after", "second"))
    assert path(steps) == path(crash.steps) and "signal" in path(steps)


def test_an_unknown_processor_may_name_an_address_before_tracing_starts(tmp_path):
    crash = Crash(tmp_path, """
        _start: mov $39, %eax
                syscall
        back:   xor %ecx, %ecx
        fault:  mov (%rcx), %rax""")
    steps = crash.decode(PSB + MODE_64 + crash.packet(FUP, "_start") + PSBEND +
                         crash.packet(ENABLE, "_start") + LEAVE + crash.run("back", "fault"))
    assert path(steps) == path(crash.steps)


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return Crash(tmp_path_factory.mktemp("straight"), """
        _start: mov $1, %eax
        middle: xor %ecx, %ecx
        fault:  mov (%rcx), %rax""")


@pytest.mark.parametrize("as_bundle", [False, True])
@pytest.mark.parametrize("packets, owns_fup", [
    pytest.param(b"\x02\x53\x00" + b"\x0d" * 8 + b"\x02\x13\x01\x0e", False, id="EVD and CFE"),
    pytest.param(b"\x02\x13\x8d\x00", True, id="CFE"),
    pytest.param(b"\x99\x05", True, id="interrupt flag"),
    pytest.param(b"\xd9\xc0\x01\x11\x11", True, id="TRIG"),
    pytest.param(b"\x02\x63\x81\x04\x11\x11\x11\x11\x02\xb3", True, id="PEBS"),
    pytest.param(b"\x02\x73\x11\x11\x11\x11\x11\x11", False, id="SKZ84")])
def test_newer_packets_and_errata_leave_the_path_alone(straight, packets, owns_fup, as_bundle):
    packets += straight.packet(FUP, "middle") * owns_fup
    trace = START + straight.packet(ENABLE, "_start") + packets + straight.packet(FUP, "fault") + LEAVE
    assert path(straight.decode(trace, as_bundle)) == path(straight.steps)


def test_code_between_two_headers_with_no_packet_is_imported(straight):
    headers = b"".join(PSB + MODE_64 + straight.packet(FUP, label) + PSBEND for label in ("_start", "middle"))
    steps = straight.decode(headers + straight.packet(FUP, "fault") + LEAVE, as_bundle=True)
    assert path(steps) == path(straight.steps)
