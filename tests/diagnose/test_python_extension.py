"""`explain` blames an extension of CPython rather than the interpreter, and sees into that one's pools."""
import sys
import sysconfig

import pytest

import bugs
import support

SOURCE = r"""
#include <Python.h>
typedef struct { PyObject_HEAD PyObject *first, *second; } Pair;
static void release(Pair *pair) { Py_XDECREF(pair->first); Py_XDECREF(pair->second); PyObject_Free(pair); }
static PyTypeObject type = {PyVarObject_HEAD_INIT(NULL, 0) "Pair", sizeof(Pair), 0, (destructor)release};

static PyObject *keep(PyObject *module, PyObject *item)
{
    Pair *pair = PyObject_New(Pair, &type);
    pair->second = NULL;
    __asm__ volatile("" ::: "memory");
    pair->first = item; /* keep */
    return (PyObject *)pair;
}

static PyObject *spoil(PyObject *module, PyObject *size)
{
    memset(PyObject_Malloc(PyLong_AsLong(size)), 0x55, PyLong_AsLong(size));
    Py_RETURN_NONE;
}

static PyObject *half(PyObject *module, PyObject *item)
{
    PyObject_Free(memset(PyObject_Malloc(sizeof(Pair)), 0x55, sizeof(Pair)));
    Pair *pair = PyObject_New(Pair, &type); /* half */
    pair->first = NULL;
    return (PyObject *)pair;
}

static PyObject *measure(PyObject *module, PyObject *item)
{
    PyObject *lacking = PyObject_GetAttrString(item, "lacking"); /* measure */
    return PyLong_FromLong(PyLong_AsLong(PyNumber_Add(lacking, item)));
}

static PyMethodDef methods[] = {
    {"keep", keep, METH_O}, {"spoil", spoil, METH_O}, {"half", half, METH_O}, {"measure", measure, METH_O}, {}
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "pairs", NULL, -1, methods};
PyObject *PyInit_pairs(void) { return PyType_Ready(&type) ? NULL : PyModule_Create(&definition); }
"""
SCRIPTS = {
    "keep": "item = bytearray(99); pairs.keep(item); pairs.spoil(bytearray.__basicsize__); len(item)",
    "half": "pairs.half(0)",
    "measure": "pairs.measure(1)",
}


@pytest.mark.parametrize("slip, kind", [("keep", "use-after-free"), ("half", "uninitialised"),
                                        ("measure", "null-pointer")])
def test_the_slip_is_found_in_the_extension(tmp_path, slip, kind):
    (tmp_path / "pairs.c").write_text(SOURCE)
    support.run("gcc", "-g", "-O2", "-shared", "-fPIC", "-I", sysconfig.get_path("include"), "-o", "pairs.so",
                "pairs.c", cwd=tmp_path)
    command = [sys.executable, "-S", "-c", f"import pairs; {SCRIPTS[slip]}"]
    report = bugs.explain(support.record(tmp_path / "a.dump", command, cwd=tmp_path))
    line = SOURCE[:SOURCE.index(f"/* {slip} */")].count("\n") + 1
    assert (report["kind"], bugs.own_line(report["culprits"][0])) == (kind, line)
