"""CI refuses a skip that is not listed."""
import os
import shutil
import sys

import support

IN_CI = {**os.environ, "CI": "true", "PYTHONPATH": str(support.ROOT / "tests")}


def test_python_tests(tmp_path):
    shutil.copy(support.ROOT / "tests" / "conftest.py", tmp_path)
    (tmp_path / "test_a.py").write_text("""import pytest
def test_listed(): pytest.skip("this CPU lacks avx2")
def test_called(): pytest.skip("one")
@pytest.mark.skipif(True, reason="two")
def test_marked(): pass
""")
    (tmp_path / "test_b.py").write_text("import pytest\npytest.skip('three', allow_module_level=True)\n")
    said = support.run(sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors", cwd=tmp_path,
                       env=IN_CI, status=1).stdout
    assert "1 skipped" in said and all(f"list this skip: {word}" in said for word in ("one", "two", "three"))


def test_c_tests(tmp_path):
    (tmp_path / "log").write_text("[  SKIPPED ] terminals\n[  SKIPPED ] 2 test(s), listed below:\n"
                                  "[  SKIPPED ] other\n")
    said = support.run(sys.executable, "-m", "skips", tmp_path / "log", env=IN_CI, status=1).stderr
    assert said == "tests/skips.txt does not list this skip: other\n"
