"""Source lines."""
import pytest

import reverse
import support


@pytest.mark.parametrize("version", [4, 5])
def test_the_first_file_of_a_unit_may_be_a_header(tmp_path, version):
    (tmp_path / "first.h").write_text("static int first(int *pointer)\n{\n    return *pointer;\n}\n")
    (tmp_path / "main.c").write_text('#include "first.h"\nint main(void) { return first(0); }\n')
    support.run("gcc", f"-gdwarf-{version}", "main.c", cwd=tmp_path)
    with reverse.open(support.record(tmp_path / "a.dump", [tmp_path / "a.out"])) as history:
        assert [(frame.file, frame.line) for frame in history.at(0).stack()[:2]] == [
            (str(tmp_path / "first.h"), 3), (str(tmp_path / "main.c"), 2)]
