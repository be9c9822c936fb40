"""Source lines."""
import os

import pytest

import reverse
import support


@pytest.mark.parametrize("command", ["gcc -gdwarf-4", "gcc -gdwarf-5", "gcc -gdwarf-5 -gz=zlib-gnu",
                                     "clang -gdwarf-5", "clang -gdwarf-5 -gz -ffunction-sections"])
def test_the_first_file_of_a_unit_may_be_a_header(tmp_path, command):
    (tmp_path / "first.h").write_text("int first(int *pointer)\n{\n    return *pointer;\n}\n")
    # Enough lines to be worth compressing.
    (tmp_path / "main.c").write_text('#include "first.h"\nint main(void) { return first(0); }\n'
                                     + "".join(f"void f{number}(void) {{}}\n" for number in range(99)))
    support.run(*command.split(), "main.c", cwd=tmp_path)
    with reverse.open(support.record(tmp_path / "a.dump", [tmp_path / "a.out"]), replay=False) as history:
        assert [(os.path.normpath(frame.file), frame.line) for frame in history.at(0).stack()[:2]] == [
            (str(tmp_path / "first.h"), 3), (str(tmp_path / "main.c"), 2)]
