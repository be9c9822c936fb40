"""Debian's source packages, each with an ordinary run of it."""
import re
import subprocess
from pathlib import Path
from typing import NamedTuple


class Project(NamedTuple):
    package: str
    sources: str  # a pattern for the files that get slips
    arguments: list[str]
    setup: str = ""  # a shell command
    drivers: str = ""  # and one for those that do not
    flags: str = ""
    takes: str = ""  # a pattern for its function that takes a reference
    is_threaded: bool = False  # it gets only dropped locks, which show in few orders of its threads
    host: tuple[str, ...] = ()  # the command that loads it, if it is a library


LUA = """
local words, counts = {}, setmetatable({}, {__index = function() return 0 end})
for line in io.lines("doc/manual.html") do
  for word in line:gmatch("%a+") do words[#words + 1] = word:lower() end
  if #words > 4000 then break end
end
for _, word in ipairs(words) do counts[word] = counts[word] + 1 end
table.sort(words, function(a, b) return counts[a] > counts[b] or counts[a] == counts[b] and a < b end)
local next_word = coroutine.wrap(function() for _, word in ipairs(words) do coroutine.yield(word) end end)
local weak = setmetatable({}, {__mode = "k"})
for i = 1, 300 do
  local code = ("local n = ... return function(x) return ('%s'):rep(n) .. x end"):format(next_word())
  weak[load(string.dump(load(code)))(i % 9)] = pcall(error, {i})
end
local function depth(n) return n == 0 and 0 or 1 + depth(n - 1) end
print(depth(150), #table.concat(words, " "):gsub("(%a)(%a)", "%2%1"), debug.traceback(), utf8.char(955))
"""
JAVASCRIPT = r"""
var text = read("docs/reference.html"), counts = {};
text.slice(0, 9000).replace(/[A-Za-z]+/g, function (w) { counts[w] = (counts[w] || 0) + 1; return w; });
var keys = Object.keys(counts).sort(function (a, b) { return counts[b] - counts[a]; });
function Node(key, next) { this.key = key; this.next = next; }
for (var i = 0, list = null; i < 3000; i++) {
    list = new Node(keys[i % keys.length] + i, i % 50 ? list : null);
    try { if (i % 7 == 0) null.x; } catch (e) { delete counts[list.key]; }
    switch (i % 300) { case 0: eval("(function () { return arguments.length + " + i + "; })(1, 2)"); }
}
text = JSON.stringify(JSON.parse(JSON.stringify([counts, list])), null, 2);
print(text.split("\n").reverse().join("").length);
print(keys.splice(3, 9).concat(keys).map(encodeURIComponent).join().toUpperCase().length, new Date(0), 1 / 3);
"""
AWK = r"""
function bump(table, key) { return ++table[key] }
/^[A-Z][a-z]+ +[0-9]+, (19|20)[0-9][0-9]/ { dates[$NF] = dates[$NF] " " $0; next }
{ for (i = 1; i <= NF; i++) bump(words, tolower($i)); n += split($0, parts, /[ ,.]+/)
  gsub(/[aeiou]+/, "<&>"); $3 = substr($2, 2) sprintf("%5.2f", NR / 3)
  if (match($0, "t" NR % 9 "*h")) delete words[$1] }
END { for (word in words) printf "%s %d\n", word, words[word]
      for (year in dates) print year, length(dates[year])
      while ((getline line < "README.md") > 0) all = all line; print n, length(all) > "/dev/null" }
"""
ED = r"""printf '%s\n' ,p g/the/s//THE/g 1,20t30 5,9m40 u 3,8j v/e/d '$r README' 2ka "'a,9d" u '1,9y' 12x \
    'g/^ /s/\(.\)\(.*\)/\2\1/' ,n ?a? 'w /dev/null' 'e NEWS' ,l Q > script"""
JANSSON = """cp android/jansson_config.h src/ && touch src/jansson_private_config.h && cd test/suites/api &&
sed -i 's/^int main/static inline int unused/' util.h &&
for name in object array copy pack unpack load dump; do
    sed "s/static void run_tests/void try_$name/" test_$name.c > try_$name.c; calls="$calls try_$name();"
done && echo "int main(void) { $calls }" > try_all.c"""
CJSON = """cp -r tests/json-patch-tests . &&
sed -i 's/cJSON.c"/cJSON.h"/; /global_hooks/s/.*/;/' tests/common.h"""
BC = """./configure && echo '{"", 0}' > bc/libmath.h && cat Test/array.b Test/aryprm.b - > script <<'END'
define f(n) { auto t[]; if (n < 2) return (1); t[n] = n; return (t[n] * f(n - 1)); }
scale = 12; for (i = 1; i < 40; i++) { v[i * 70] = sqrt(i) + i ^ 3 % 7; w = v[i * 70]; w++; }
print f(30), " ", 4 / 7, "\\n"; obase = 16; w / 3; obase = 100; -w; length(w); 2 ^ 900 * 3 ^ 700
END"""
EXPAT = """cmake -B made expat -DEXPAT_BUILD_TESTS=OFF &&
sed -i 's/define XML_DTD$/& 1/' made/expat_config.h &&
sed 's,"http://www.[^"]*.dtd","entities",' expat/doc/xmlwf.xml > manual &&
sed 's,"http://www.[^"]*.dtd","entities",' expat/doc/reference.html > reference &&
echo '<!ENTITY nbsp "&#160;">' > entities && cat > script <<'END'
<?xml version="1.0" encoding="ISO-8859-1"?>
<!DOCTYPE list [<!ELEMENT list (item | (a, b?))*> <!NOTATION png SYSTEM "viewer">
<!ENTITY % kinds "<!ATTLIST item kind (old | new) 'new' id ID #IMPLIED>"> %kinds;
<!ENTITY name "a <b>bold</b> &#233; word"> <!ENTITY picture SYSTEM "a.png" NDATA png>]>
<list xmlns="urn:list" xmlns:x="urn:extra"><?sort by="id"?><!-- two -->
<item id="one" x:size=" 1 &amp; 2 ">&name;</item><x:item xmlns:x="urn:other"><![CDATA[<&>]]></x:item></list>
END"""
SCHEME = """cat > script <<'END'
(define port (open-input-file "Manual.txt"))
(define (read-word letters)
  (let ((next (read-char port)))
    (if (and (char? next) (char-alphabetic? next)) (read-word (cons next letters))
        (list->string (reverse letters)))))
(define counts '())
(define (count! word)
  (let ((known (assq word counts)))
    (if known (set-cdr! known (+ (cdr known) 1)) (set! counts (cons (cons word 1) counts)))))
(do ((i 0 (+ i 1))) ((= i 150)) (count! (string->symbol (read-word '()))))
(define table (make-vector 700 "none"))
(for-each (lambda (pair) (vector-set! table (cdr pair) (string-append "<" (symbol->string (car pair)))))
          counts)
(write (list (vector-ref table 2) (call/cc (lambda (leave) (leave 1.5))) (substring "abcdef" 1 4)))
END"""
EDITS = """sed -i 's/-c -I/-fcommon &/; s/386/x86_64/' config.mk && make -C lib9 && cp sam/sam.1 text &&
printf '%s\\n' '/address/p' '1,$s/file/FILE/g' a 'one more line' . 10,30t0 'g/^.TP/d' 4,9m20 '$r LICENSE' \\
    '2,5j' '1,40l' 'v/a/s/$/ &&/' 'w out' 'E README' '1,$n' Q > script"""
SED = r"""./configure --disable-nls --without-selinux --disable-acl && make sed/sed && cat > script <<'END'
/^\*/,/^$/ { H; s/\([a-z]*\) \([a-z]*\)/\2 \u\1/g; y/abc/xyz/; b }
/[0-9]\{4\}/ { N; s/\n */ /; P; D }
40a\
the fortieth
120 { x; l; r AUTHORS
}
200q
END"""
JSON_C = """cmake -B made -DBUILD_TESTING=OFF && cd tests &&
for name in parse json_pointer deep_copy compare set_value printbuf; do
    sed "s/^int main(/int try_$name(/" test_$name.c > try_$name.c; calls="$calls try_$name(1, words);"
done && echo "int main(int count, char **words) { $calls return 0; }" > try_all.c"""
TCL = r"""
proc walk {tree depth} { if {!$depth} { return $tree }
    lmap node $tree { walk [list $node $depth] [expr {$depth - 1}] } }
for {set i 0} {$i < 200} {incr i} {
    set word [format "%s-%03d" [string repeat ab [expr {$i % 7}]] $i]
    dict set table [string range $word 0 3] $i [split $word -]; set seen($word) [scan $word {%[ab]-%d}]
    regsub -all {(a)(b+)} $word {\2\1} swapped; append all [string map {ba X} $swapped] " "
    catch { error $word } message
    switch -glob $word { ab* { unset seen($word) } default { lappend rest $word } }
}
puts [lsort -decreasing [dict keys $table]][lrange [lreverse $all] 2 9][
    llength [walk {a b} 5]][subst {$i [set i]}]
rename walk {}; puts [lsearch -all [linsert $rest 1 x] -*][apply {{x {y 2}} { expr {$x ** $y / 3.0} }} 5]
"""
SHELL = r"""
alias say=echo; set -- one "two words" three; IFS=' :'
count() { local left=$1; [ $left -gt 0 ] && count $((left - 1)) || say "${PWD##*/}" "${none:-$(echo in)}"; }
for word in "$@" src/*.h ${PATH}; do case $word in t*|*.h) say ${#word} ${word%.*};; *) count 9;; esac
done
while read -r key rest; do eval "value_$key=\$rest"; export value_$key; done <<TEXT
first $((3 << 2 | 1)) `echo old`
second ~
TEXT
getopts ab: option -b x; { set; alias; type count ls; } 3>&1 > /dev/null; unset -f count; unalias say; shift 2
"""
JQ = """
[.[] | {name: "item \\(.)", half: (. / 2), parts: (tostring | explode)}] | group_by(.parts | length) |
map({key: .[0].name, value: (map(.half) | add)}) | from_entries | (.a.b[2] = keys) | del(.a.b[0]) |
., [paths], (try error(tojson) catch fromjson), reduce to_entries[] as {$key} (""; . + $key[2:]) / " "
"""
JQ_SETUP = r"""sed 's/[\\"]/\\&/g; s/.*/"&\\n"/' src/builtin.jq > src/builtin.inc &&
echo '#define JQ_VERSION "1"' > src/version.h && echo "[$(seq -s, 120)]" > script"""
CFFI = """
import gc, os, sys
sys.path[0] = sys.argv[1] + ".module"
os.makedirs(sys.path[0], exist_ok=True)
with open(sys.argv[1], "rb") as built, open(sys.path[0] + "/_cffi_backend.so", "wb") as copy:
    copy.write(built.read())
import _cffi_backend as c
for turn in range(30):
    char, number, real = map(c.new_primitive_type, ("char", "int", "double"))
    text, pointer = c.new_pointer_type(char), c.new_pointer_type(number)
    row = c.newp(c.new_array_type(pointer, None), list(range(turn + 3)))
    pair = c.new_struct_type(f"struct pair{turn}")
    c.complete_struct_or_union(pair, [("key", number, -1), ("value", real, -1), ("bits", number, 3)])
    item = c.newp(c.new_pointer_type(pair), {"key": turn, "value": 0.5})
    colour = c.new_enum_type("enum colour", ("red", "green"), (1, 2), number)
    double = c.callback(c.new_function_type((number,), number), lambda x: 2 * x)
    length = c.load_library(None).load_function(c.new_function_type((text,), number), "strlen")
    handle = c.newp_handle(c.new_pointer_type(c.new_void_type()), [turn])
    kept = c.gcp(c.cast(pointer, row), lambda value: None)
    print(list(row[1:3]), item[0].key, pair.fields, c.string(c.cast(colour, 2)), colour.elements,
          double(turn), length(b"word"), c.from_handle(handle), c.buffer(row)[:4], c.unpack(kept + 1, 2),
          c.typeof(item).item, c.from_buffer(c.new_array_type(text, None), bytearray(9)),
          c.typeoffsetof(pair, "value"), dir(item))
    gc.collect()
"""

# The rules of `explain` were written with these in view,
SEEN = [
    Project("lua5.4", r"src/l(?!uac)\w+\.c", ["-e", LUA], flags="-DLUA_USE_POSIX -lm",
            setup="echo '#define DEB_HOST_MULTIARCH \"\"' > src/lua5.4-deb-multiarch.h"),
    Project("cjson", r"cJSON(_Utils)?\.c", [], CJSON, r"tests/(json_patch_tests|unity/src/unity)\.c",
            "-Itests -includestdbool.h -lm"),
    Project("byacc", r"(?!btyacc)\w+\.c", ["-dgv", "-o", "out.txt", "test/grammar.y"],
            "./configure --disable-btyacc", flags="-DHAVE_CONFIG_H -DYYPATCH=1 -D_DEFAULT_SOURCE"),
    Project("tinyxml2", r"tinyxml2\.cpp", [], "mkdir -p resources/out", "xmltest.cpp", "-lstdc++"),
    Project("jansson", r"src/\w+\.c", [], JANSSON, r"test/suites/api/try_\w+\.c",
            "-Isrc -DHAVE_STDINT_H -DHAVE_UNISTD_H -lm"),
    Project("yajl", r"src/yajl(?!_version)\w*\.c", [], "mkdir yajl && cp src/api/*.h yajl && "
            "cp test/parsing/cases/*difficult_json_c_test_case.json script", "example/parse_config.c",
            "-Isrc"),
]
# and so were these, which only its benchmark uses,
ALSO_SEEN = [
    Project("bc", r"bc/(execute|load|main|storage|util)\.c|lib/number\.c", ["-q"], BC,
            r"bc/(bc|scan|global|warranty)\.c", "-Ibc -Ih -DHAVE_CONFIG_H", takes="bc_copy_num"),
    Project("discount", r"(mkdio|markdown|generate|resource|toc|css|xml|Csio|emmatch|setup|tags)\.c",
            ["-T", "-f", "toc,footnote,autolink", "tests/syntax.text"],
            "./configure.sh && make blocktags version.c",
            r"(main|pgm_options|gethopt|version|flags|html5|dumptree|docheader|basename|xmlpage|github_\w+|"
            r"h1title)\.c", '-DVERSION="2" -DBRANCH=""'),
    Project("giflib", r"([de]gif_lib|gifalloc|gif_hash|giftool)\.c", ["-i", "on", "-d", "5"],
            "cp pic/fire.gif script", r"(getarg|gif_err|qprintf|openbsd-reallocarray)\.c"),
    Project("pbzip2", r"pbzip2\.cpp", ["-p3", "-b1", "-1", "-c", "input"], "seq 70000 > input",
            r"(BZ2StreamScanner|ErrorContext)\.cpp", "-lstdc++ -lbz2", is_threaded=True),
]
# Only `reproduce` uses these, and was tuned on them. Each reads commands, and data from a second file.
SCRIPTED = [
    Project("tinyscheme", r"scheme\.c", ["script"], SCHEME, flags="-DUSE_DL=0 -lm"),
    Project("9base", r"ed/ed\.c", ["text"], EDITS, flags="-Ilib9 -Llib9 -l9 -lm"),
    Project("sed", r"sed/(?!version)\w+\.c", ["-f", "script", "NEWS"], SED, "sed/version.c",
            "-Ilib -Ised -DLOCALEDIR=\"\" -Llib -lsed"),
]
# Only the totals of these were looked at.
UNSEEN = [
    Project("mujs", r"(js\w+|utf|regexp|main)\.c", ["script"], f"cat > script <<'END'{JAVASCRIPT}END",
            flags="-lm"),
    Project("original-awk", r"(?!maketab|proctab)\w+\.c", [AWK, "FIXES"], "make awkgram.tab.c proctab.c",
            "awkgram.tab.c|proctab.c", "-lm"),
    Project("libyaml", r"src/\w+\.c",
            [f"examples/{name}.yaml" for name in ("anchors", "global-tag", "strings", "json", "tags")],
            drivers="tests/run-dumper.c",
            flags='-Iinclude -DYAML_VERSION_STRING="0" -DYAML_VERSION_MAJOR=0 -DYAML_VERSION_MINOR=0 '
                  "-DYAML_VERSION_PATCH=0"),
    Project("cmark", r"src/(?!scanners)\w+\.c",
            ["--smart", "README.md", "changelog.txt", "why-cmark-and-not-x.md"],
            "cmake -B made -DCMARK_TESTS=OFF", "src/scanners.c", "-Imade/src -DCMARK_STATIC_DEFINE"),
    Project("ed", r"\w+\.c", ["-s", "ChangeLog"], ED, flags='-DPROGVERSION="1"'),
    Project("bzip2", r"(blocksort|huffman|crctable|randtable|(de)?compress|bzlib|bzip2)\.c",
            ["-1c", "sample1.ref"]),
]
# Two of those were later looked at for `explain`, whose benchmark has these in their place.
SEEN_LATER = [project for project in UNSEEN if project.package in ("original-awk", "libyaml")]
SUBSTITUTES = [
    Project("mawk", r"(?!parse|makescan|scancode|fpe_check|trace|rexp|regexp_system)\w+\.c",
            [AWK, "CHANGES"], "./configure && make scancode.c && cp README README.md", "parse.c|scancode.c",
            "-DHAVE_CONFIG_H -D_DEFAULT_SOURCE -lm"),
    Project("expat", r"expat/(lib/xml(parse|role|tok)|xmlwf/(xmlwf|xmlfile|codepage|readfilemap))\.c",
            ["-p", "-n", "-N", "-d", "made", "manual", "reference", "script"], EXPAT,
            flags="-Imade -Iexpat/lib"),
]
# These were unseen for one round, and then looked at.
SECOND_ROUND = [
    Project("json-c", r"(arraylist|json_(object|pointer|tokener|util)|linkhash|printbuf)\.c", [], JSON_C,
            r"(debug|random_seed|strerror_override|json_object_iterator|json_visit|tests/try_\w+)\.c",
            "-Imade -D_GNU_SOURCE -lm"),
    Project("tre", r"lib/(reg\w+|tre-[\w-]+)\.c", [], "./configure --disable-nls --disable-agrep",
            "tests/retest.c", "-Ilib -DHAVE_CONFIG_H"),
    Project("libconfig", r"lib/(libconfig|strbuf|scanctx)\.c", [], "./configure && cp -r tests/testdata .",
            r"(lib/scanner|lib/grammar|tests/tests|tinytest/tinytest)\.c",
            "-Ilib -Itinytest -DHAVE_CONFIG_H -D_GNU_SOURCE"),
    Project("jimtcl", r"(jim|jim-format|jimregexp)\.c", ["-e", TCL],
            "./configure --without-ext=default --with-ext=regexp --disable-lineedit && make jimsh",
            r"(jimsh|_initjimsh|_stdlib|_load-static-exts|"
            r"jim-(subcmd|interactive|regexp|nosignal)|utf8|jimiocompat)\.c",
            "-D_GNU_SOURCE -lm"),
]
# Of these, one bucket was looked at.
THIRD_ROUND = [
    Project("libonig", r"src/(regcomp|regexec|regparse|st)\.c", [], "cmake -B made -DBUILD_TEST=OFF",
            r"src/(regerror|regenc|regsyntax|regversion|regtrav|unicode|unicode_(un)?fold\d?_key|ascii|utf8|"
            r"onig_init)\.c|test/test_syntax\.c", "-Imade -Isrc"),
    Project("libpng1.6", r"png(?!test)\w*\.c", [], "cp scripts/pnglibconf.h.prebuilt pnglibconf.h",
            r"pngtest\.c", "-lz -lm"),
    Project("mxml", r"mxml-\w+\.c", ["test.xml"], "./configure", r"testmxml\.c", "-D_GNU_SOURCE"),
    Project("lz4", r"lib/lz4(frame|hc)\.c|programs/lz4(cli|io)\.c", ["-9", "-B4", "-BD", "-c"],
            "cat NEWS lib/lz4.c > script", r"lib/(lz4|xxhash)\.c|programs/(bench|datagen)\.c", "-Ilib"),
]
# These came after the last change of the rules.
LAST_ROUND = [
    Project("dash", r"src/(eval|exec|expand|input|memalloc|options|output|parser|redir|var|alias|"
            r"arith_yacc)\.c", ["script"], f"./configure && make && cat > script <<'END'{SHELL}END",
            r"src/(arith_yylex|cd|error|histedit|jobs|mail|main|miscbltin|mystring|show|trap|system|builtins|"
            r"init|nodes|priv|signames|syntax|bltin/\w+)\.c",
            "-Isrc -includeconfig.h -DBSD=1 -DSHELL -D_exit=exit"),
    Project("jq", r"src/(builtin|bytecode|compile|execute|jv|jv_(aux|parse|print)|linker|locfile)\.c",
            ["-c", JQ], JQ_SETUP, r"src/(jq_test|jv_(alloc|dtoa|file|unicode)|lexer|parser|main|util)\.c",
            "-D_GNU_SOURCE -DIEEE_8087 -DHAVE_ALLOCA_H -lm"),
    Project("tinycdb", r"cdb_\w+\.c|cdb\.c", ["-c", "-m", "-r", "made.cdb"],
            "seq 900 | sed 's/\\(.*\\)\\(.\\)/key\\1 \\2/' > script"),
    Project("libcsv", r"libcsv\.c", [], drivers=r"(tests/)?test_csv\.c"),
]
EXTENSION = Project("python-cffi", r"c/_cffi_backend\.c", [], f"cat > script <<'END'{CFFI}END",
                    flags="-shared -fPIC -I/usr/include/python3.11 -DFFI_BUILDING -DUSE__THREAD -lffi",
                    host=("/usr/bin/python3", "-S", "script"))


def fetch(project: Project, folder: Path) -> Path:
    """Unpacks it and sets it up, unless that is done. apt gets lists of its own, so this needs no root."""
    root, lists = folder / project.package, folder / "apt"
    apt = ["apt-get", "-qq", f"-oDir::Etc::sourcelist={lists}/sources.list", "-oDir::Etc::sourceparts=-",
           f"-oDir::State::lists={lists}/lists", f"-oDir::Cache={lists}"]
    if not lists.exists():
        (lists / "lists" / "partial").mkdir(parents=True)
        sources = subprocess.check_output(
            ["apt-get", "indextargets", "--format", "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)",
             "Origin: Debian", "Identifier: Packages"], text=True)
        (lists / "sources.list").write_text("\n".join(set(sources.splitlines())))
        subprocess.run([*apt, "update"], check=True)
    if not root.exists():
        subprocess.run([*apt, "source", project.package], cwd=folder, check=True, capture_output=True)
        unpacked, = (path for path in folder.glob(f"{project.package}-*") if path.is_dir())
        subprocess.run(project.setup, shell=True, cwd=unpacked, check=True, capture_output=True)
        (unpacked / "script").touch()
        unpacked.rename(root)
    return root


def files_like(pattern: str, root: Path) -> list[str]:
    names = (str(path.relative_to(root)) for path in root.rglob("*.c*"))
    return sorted(name for name in names if re.fullmatch(pattern, name))
