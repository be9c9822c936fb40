"""reverse triage."""
import json
import shlex

import pytest

import support

BUGS = [{"copy", "length", "letter", "letter again"}, {"title"}, {"early"}, {"late"}]


@pytest.fixture(scope="module")
def folder(compiled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    (folder / "more").mkdir()
    for case in set().union(*BUGS):
        support.record(folder / ("more" if "e" in case else "") / case, [compiled("fleet.c", "-O2"), case])
    return folder


def groups(result):
    buckets = json.loads(result.stdout)["buckets"]
    assert [bucket["count"] for bucket in buckets] == [len(bug) for bug in BUGS]
    return sorted(sorted(path.rsplit("/", 1)[1] for path in bucket["dumps"]) for bucket in buckets)


def test_buckets_are_causes(folder):
    assert groups(support.reverse("triage", folder, "--json")) == sorted(map(sorted, BUGS))
    assert "7 dumps in 4 buckets\n\n     4  null-pointer: fleet.c:" in support.reverse("triage",
                                                                                       folder).stdout


def test_bad_files_are_listed_and_the_rest_go_on(folder, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "notes\033[2J.txt").write_text("no dump")
    (tmp_path / "other.json").write_text('{"name": 1}')
    (tmp_path / "cut").write_bytes((folder / "copy").read_bytes()[:300])
    (tmp_path / "loop").symlink_to(tmp_path)
    result = support.reverse("triage", folder, tmp_path, tmp_path / "absent", "--json")
    assert groups(result) == sorted(map(sorted, BUGS))
    assert len([failure for failure in json.loads(result.stdout)["failures"] if failure["error"]]) == 5
    alone = support.reverse("triage", tmp_path, status=1)
    assert "notes\\x1b[2J.txt" in alone.stdout and "no dump could be explained" in alone.stderr


@pytest.mark.long
def test_reports_from_gnu_parallel_merge_to_the_same_buckets(folder, tmp_path):
    reverse = shlex.quote(str(support.REVERSE))
    support.run("bash", "-c",
                f"find {shlex.quote(str(folder))} -type f | parallel {reverse} explain --json > all.jsonl",
                cwd=tmp_path, env={"PATH": "/usr/bin:/bin", "HOME": tmp_path})
    direct = support.reverse("triage", folder, "--json").stdout
    assert support.reverse("triage", tmp_path / "all.jsonl", "--json").stdout == direct
    reports = (tmp_path / "all.jsonl").read_text().splitlines()
    pretty = "\ufeff" + "\r\n".join(json.dumps(json.loads(report), indent=2) for report in reports)
    assert support.reverse("triage", "-", "--json", input=pretty).stdout == direct
    with_cut = support.reverse("triage", "-", "--json", input="\n".join([reports[0][:200], *reports]))
    assert groups(with_cut) == sorted(map(sorted, BUGS)) and len(json.loads(with_cut.stdout)["failures"]) == 1
