"""Prints the manual page, made from the command's own help so that the two cannot differ.

    manual.py REVERSE
"""
import re
import subprocess
import sys

DESCRIPTION = """\
.SH DESCRIPTION
Reverse saves a ring of control flow with a program's core. From that dump it works out what registers
and memory held before the crash, and serves that past to GDB.
Every value is \\fBexact\\fR, \\fBinferred\\fR or \\fBunknown\\fR.
.SH EXAMPLE
.EX
reverse record \\-o crash.dump \\-\\- ./program
reverse gdb crash.dump
(gdb) reverse\\-continue
.EE"""

ENDING = """\
.SH EXIT STATUS
\\fBrecord\\fR ends as its program did, and the dump is complete by then.
The other commands give 0, 1 for a failure, or 2 for wrong usage.
.SH SEE ALSO
.BR gdb (1),
.BR core (5).
The full manual is in \\fIshare/doc/reverse\\fR under the installation's prefix."""


def escape(text: str) -> str:
    return "\\&" + text.translate({ord("\\"): "\\e", ord("-"): "\\-", ord("'"): "\\(aq", ord("`"): "\\(ga"})


def command_section(name: str, help_text: str) -> list[str]:
    lines = [f".SS {name}"]
    is_in_entry = False
    for line in help_text.splitlines():
        entry = re.fullmatch(r" {1,8}(\S.*?)  +(\S.*)", line)
        if entry:
            lines += [".TP", f"\\fB{escape(entry[1])}\\fR", escape(entry[2])]
        elif not line:
            lines += [".PP"]
        elif line.startswith(("Usage:", " ")) and not is_in_entry:
            lines += [".br", f"\\fB{escape(line.removeprefix('Usage:').strip())}\\fR", ".br"]
        else:
            lines += [escape(line.strip())]
        is_in_entry = bool(entry) or (is_in_entry and line.startswith(" "))
    return lines


def main(reverse: str) -> None:
    def ask(*words: str) -> str:
        return subprocess.run([reverse, *words], stdout=subprocess.PIPE, text=True, check=True).stdout

    print(f'.TH REVERSE 1 "" "{ask("--version").strip()}"', ".nh", ".ad l", ".SH NAME",
          "reverse \\- step backwards from a crash", ".SH SYNOPSIS",
          "\\fBreverse\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]", DESCRIPTION, ".SH COMMANDS", sep="\n")
    for name in re.findall(r"^  ([a-z]\S*) ", ask("--help"), re.MULTILINE):
        print(*command_section(name, ask("help", name)), sep="\n")
    print(ENDING)


if __name__ == "__main__":
    main(*sys.argv[1:])
