"""The programs of the accuracy benchmark, and their inputs.

The engine is developed against the failures of the tuned half only.
Each command runs for a second or more, in a folder that `prepare` fills.
"""
import json
import random
import subprocess
from pathlib import Path
from typing import NamedTuple

ZLIB_EXAMPLES = Path("/usr/share/doc/zlib1g-dev/examples")
COMPILERS = Path("/usr/lib/gcc/x86_64-linux-gnu/12")


class Workload(NamedTuple):
    name: str
    kind: str
    command: list[str]


PYTHON = """
import collections, difflib, json, re
lines = open("text").read().splitlines()
for start in range(0, len(lines), 40):
    part = lines[start:start + 40]
    counts = collections.Counter(w.lower() for line in part for w in re.findall(r"\\w+", line))
    json.loads(json.dumps(sorted(counts.items())))
    difflib.SequenceMatcher(None, part[0], part[-1]).ratio()
"""
LUA = """
local counts = {}
for line in io.lines("text") do
  local words = {}
  for word in line:gmatch("%w+") do
    counts[word] = (counts[word] or 0) + 1; words[#words + 1] = word:upper()
  end
  table.sort(words)
  counts[table.concat(words, "-"):sub(1, 8)] = #words
end
"""
SQL = """
create table t(id integer primary key, name text, size integer); create index by_name on t(name);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 200000)
insert into t select i, printf('%x', i * 2654435761 % 1000003), i * i % 977 from n;
select count(*), sum(a.size) from t a join t b on a.name = b.name where b.size > 10 group by a.size % 7;
select name from t order by size, name limit 1 offset 190000;
"""
PERL = 'for (split /\\W+/) { $n{lc $_}++ } $s = join ",", sort map { ucfirst } split; $s =~ s/(\\w)\\1/$1/g'
RUBY = ('n = Hash.new(0); '
        'File.foreach("text") { |l| l.scan(/\\w+/).map(&:downcase).sort.each { |w| n[w] += 1 } }')
TCL = 'set f [open text]; while {[gets $f l] >= 0} { foreach w [lsort [split $l]] { dict incr n $w } }'
AWK = '{ for (i = 1; i <= NF; i++) n[tolower($i)]++; gsub(/[aeiou]+/, "<&>"); s = sprintf("%5d %s", NR, $0) }'
CMAKE = """
file(STRINGS text lines LIMIT_COUNT 100000 REGEX "^[a-zA-Z _=.]+$")
foreach(round RANGE 9)
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "[aeiou]+" "-" short "${line}")
    string(LENGTH "${short}" length)
    math(EXPR total "${length} * 3 + ${round}")
  endforeach()
endforeach()
"""
ASSEMBLY = """
bits 64
%assign i 0
%rep 30000
label %+ i: mov rax, [rbx + i * 8]
    add eax, i % 77
    jnz label %+ i
%assign i i + 1
%endrep
"""
BASH = """
declare -A n
while read -r line; do for word in $line; do n[x${word//[^a-z]/}]+=.; done; done < text
"""
M4 = """
define(`count', `ifelse($1, 0, , `translit(format(`%x-%s', eval($1 * 77), $2), a-f, A-F)
count(decr($1), substr($2$1, 1, 9))')')count(900000, word)
"""

TUNED = [
    Workload("python3", "interpreter", ["/usr/bin/python3", "-c", PYTHON]),
    Workload("lua", "interpreter", ["lua5.1", "-e", LUA]),
    Workload("cc1", "compiler", [str(COMPILERS / "cc1"), "-quiet", "-O2", "functions.c", "-o", "/dev/null"]),
    Workload("yasm", "compiler", ["yasm", "-f", "elf64", "-o", "output.o", "input.asm"]),
    Workload("sqlite3", "database", ["sqlite3", ":memory:", SQL]),
    Workload("gzip", "compressor", ["gzip", "-9c", "text", "text", "text"]),
    Workload("jq", "text tool",
             ["jq", "-c", "map(select(.size > 9) | .name |= ascii_upcase) | sort", "data.json"]),
    Workload("sed", "text tool", ["sed", "-E", r"s/([a-z]+)_([a-z]+)/\2_\1/g", "text"]),
    Workload("cmake", "C++", ["cmake", "-P", "script.cmake"]),
    Workload("enough", "-O0", ["./enough", "286", "9", "15"]),
    Workload("zstd", "threads", ["zstd", "-T2", "-B1M", "-15", "-c", "text"]),
]
# More for the engine to be tuned on. The other benchmarks leave these out.
ALSO_TUNED = [
    Workload("bash", "interpreter", ["bash", "-c", BASH]),
    Workload("m4", "interpreter", ["m4", "script.m4"]),
    Workload("bison", "compiler", ["bison", "-Wnone", "-o", "output.c", "grammar.y"]),
    Workload("xz", "compressor", ["xz", "-T1", "-c", "text"]),
    Workload("diff", "text tool", ["diff", "--minimal", "text", "edited"]),
    Workload("sort", "text tool", ["sort", "--parallel=1", "-k2", "-f", "text", "edited"]),
    Workload("rg", "text tool", ["rg", "-j1", "-o", "-r", "$2", r"(\w+)_(\w+)", "text", "edited"]),
    Workload("dot", "layout", ["dot", "-o", "/dev/null", "graph.dot"]),
    Workload("clang", "C++", ["clang", "-O1", "-S", "functions.c", "-o", "/dev/null"]),
]
UNTUNED = [
    Workload("perl", "interpreter", ["perl", "-ne", PERL, "text"]),
    Workload("ruby", "interpreter", ["ruby", "-e", RUBY]),
    Workload("tclsh", "interpreter", ["tclsh", "script.tcl"]),
    Workload("as", "compiler", ["as", "-o", "output.o", "input.s"]),
    Workload("git", "database", ["git", "diff", "--no-index", "--patience", "--word-diff", "text", "edited"]),
    Workload("bzip2", "compressor", ["bzip2", "-c", "text"]),
    Workload("mawk", "text tool", ["mawk", AWK, "text", "text"]),
    Workload("xmllint", "text tool", ["xmllint", "--format", "--repeat", "data.xml"]),
    Workload("clang-format", "C++", ["clang-format", "--style=LLVM", "functions.c"]),
    Workload("words", "-O0", ["./words", "text"]),
    Workload("pigz", "threads", ["pigz", "-p2", "-9c", "text", "text", "text", "text"]),
]
# The engine was mended on windows of these two, so the accuracy benchmark counts them as tuned. The
# programs that take their places there were chosen before they were first run.
OPENED = [each for each in UNTUNED if each.name in ("bzip2", "xmllint")]
ALSO_UNTUNED = [
    Workload("lz4", "compressor", ["lz4", "-9cm", "text", "text", "text", "text"]),
    Workload("troff", "text tool", ["troff", "-Tascii", "-Ww", "text"]),
]


def c_function(number: int, rng: random.Random) -> str:
    operators = ["+", "-", "*", "^", "|", "&"]
    body = "".join(
        f"for (int i = 0; i < n; i++) {{ if (p[i] > {rng.randrange(99)}) a = a {rng.choice(operators)} p[i];"
        f" else p[i + {rng.randrange(9)}] = f{rng.randrange(number + 1)}(p, i, a); }}\n" for _ in range(3))
    return f"int f{number}(int *p, int n, int a) {{\n{body}return a; }}\n"


def prepare(folder: Path) -> None:
    """Writes the inputs, unless they are there."""
    if (folder / "words").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    rng = random.Random(1)
    sources = sorted(Path("/usr/lib/python3.11").glob("*.py"))
    text = "".join(path.read_text(errors="replace") for path in sources)
    text = text.encode("ascii", "ignore").decode() * 3
    words = sorted({word for word in text.split() if word.isalpha()})
    records = [{"name": rng.choice(words), "size": rng.randrange(999), "tags": rng.sample(words, 3)}
               for _ in range(100000)]
    files = {
        "text": text,
        "edited": "".join(line.replace("e", "a") if rng.random() < 0.3 else line
                          for line in text.splitlines(True)),
        "data.json": json.dumps(records),
        "data.xml": "<all>" + "".join(f'<item size="{record["size"]}"><name>{record["name"]}</name></item>'
                                      for record in records[:20000]) + "</all>",
        "functions.c": "".join(c_function(number, rng) for number in range(3000)),
        "input.asm": ASSEMBLY,
        "input.s": "".join(f"l{i}: movq {i * 8}(%rbx), %rax\naddl ${i % 77}, %eax\n"
                           f"jnz l{rng.randrange(i + 1)}\n" for i in range(400000)),
        "script.tcl": TCL,
        "script.cmake": CMAKE,
        "script.m4": M4,
        "grammar.y": "%%\n" + "".join(f"r{i}: 'a' r{i + 1} | r{rng.randrange(i + 1)} '{i % 10}' | 'b';\n"
                                      for i in range(1500)) + "r1500: 'c';\n",
        "graph.dot": "digraph {" + "".join(f"{rng.choice(words[:400])}_ -> {rng.choice(words[:400])}_;"
                                           for _ in range(900)) + "}",
    }
    for name, content in files.items():
        (folder / name).write_text(content)
    subprocess.run(["gcc", "-O0", "-o", folder / "enough", ZLIB_EXAMPLES / "enough.c"], check=True)
    subprocess.run(["g++", "-O0", "-o", folder / "words", Path(__file__).parent / "programs" / "words.cpp"],
                   check=True)
