"""Real bugs, made by taking one line of a fix in Debian's patches back, each with a run that meets it."""
from pathlib import Path
from typing import NamedTuple

from . import projects
from .slips import Builder, Slip


class Fix(NamedTuple):
    package: str
    file: str
    function: str
    fixed: str  # a part of one line, and what that was before
    before: str
    driver: str  # the source of a program


def with_cjson(statement: str) -> str:
    return ('#include "cJSON.h"\nint main(void) { cJSON *list = cJSON_Parse("[\\"one\\", \\"two\\"]"); '
            f"{statement}; cJSON_Delete(list); }}")


FIXES = [
    Fix("cjson", "cJSON.c", "cJSON_InsertItemInArray", "which < 0 || newitem == NULL", "which < 0",
        with_cjson('cJSON_InsertItemInArray(list, 0, cJSON_Parse("three"))')),
    Fix("cjson", "cJSON.c", "cJSON_SetValuestring", "(object == NULL) || !(object->type & cJSON_String)",
        "!(object->type & cJSON_String)",
        with_cjson('cJSON_SetValuestring(cJSON_GetArrayItem(list, 2), "")')),
    Fix("cjson", "cJSON.c", "cJSON_SetValuestring", "NULL || valuestring == NULL", "NULL",
        with_cjson("cJSON_SetValuestring(list->child, cJSON_GetStringValue(list))")),
]


def take_back(fix: Fix, name: str, folder: Path) -> tuple[Builder, Slip]:
    """Builds the program under that name."""
    project, = (each for each in projects.SEEN if each.package == fix.package)
    root = projects.fetch(project, folder)
    (root / f"{name}.c").write_text(fix.driver)
    builder = Builder(project._replace(drivers=f"{name}.c"), root)
    lines = (root / fix.file).read_text("latin-1").split("\n")
    (number, text), = ((number, text) for number, text in enumerate(lines, 1) if fix.fixed in text)
    slip = Slip("real", fix.file, number, fix.function, [(number, text.replace(fix.fixed, fix.before))])
    if not builder.build(root / name, "-g -O2", slip):
        raise SystemExit(f"{fix.package} does not build without the fix in {fix.function}")
    return builder, slip
