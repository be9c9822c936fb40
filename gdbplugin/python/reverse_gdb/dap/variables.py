"""Variables. Each is read on its own, so that an unknown one hides no other."""
import contextlib
import functools
import itertools
import operator
import re
from typing import Any, Callable, Iterator, NamedTuple, Optional

import gdb

from .. import omitted, places, printers, server, trust, values
from .protocol import Body
from .stack import Frame

MOST_CHILDREN = 1000
SUMMARY_ELEMENTS = 64


class Variable(NamedTuple):
    """It is read again whenever the trust changes, so it holds the way to its value."""
    name: str
    read: Callable[[], gdb.Value]
    expression: Optional[str] = None


class Container(NamedTuple):
    frame: Frame
    list_children: Callable[[int], Iterator[Variable]]  # from this index on


Referrer = Callable[[Container], int]


def plain_name(name: str) -> Optional[str]:
    """The client sends expressions back, and names come from the dump's binaries."""
    return name if re.fullmatch(r"\w+", name, re.ASCII) else None


def of_symbol(symbol: gdb.Symbol) -> Variable:
    return Variable(symbol.print_name, lambda: symbol.value(gdb.selected_frame()), plain_name(symbol.name))


def of_expression(text: str) -> Variable:
    return Variable(text, lambda: gdb.parse_and_eval(text), text)


def list_locals(first: int) -> Iterator[Variable]:
    """Arguments come first. A variable hides its namesakes in outer blocks."""
    blocks = list(omitted.blocks_of(gdb.selected_frame()))
    symbols = {symbol.name: symbol for block in reversed(blocks) for symbol in block
               if symbol.is_argument or symbol.is_variable}
    return map(of_symbol, list(symbols.values())[first:])


def list_globals(first: int) -> Iterator[Variable]:
    """Those that the frame's source file defines."""
    symbols = [symbol for block in itertools.islice(omitted.blocks_of(gdb.selected_frame()), 1)
               for symbol in (*block.static_block, *block.global_block) if symbol.is_variable]
    return map(of_symbol, sorted(symbols, key=lambda symbol: str(symbol.name))[first:])


def list_registers(first: int) -> Iterator[Variable]:
    names = [register.name for register in gdb.selected_frame().architecture().registers("general")]
    return (of_expression("$" + name)._replace(name=name) for name in names[first:])


SCOPES = {"Locals": list_locals, "Globals": list_globals, "Registers": list_registers}


def referent(value: gdb.Value) -> gdb.Value:
    is_reference = value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
    return value.referenced_value() if is_reference else value


def printed_children(printer: Any, first: int) -> list[tuple[str, gdb.Value]]:
    children = enumerate(itertools.islice(printer.children(), first, first + MOST_CHILDREN), first)
    is_map = hasattr(printer, "display_hint") and printer.display_hint() == "map"
    return [(f"[{index // 2}] {'value' if index % 2 else 'key'}" if is_map else name, gdb.Value(value))
            for index, (name, value) in children]


def child_of(parent: Variable, name: str, take: Callable[[gdb.Value], gdb.Value],
             form: Optional[str]) -> Variable:
    """`form` makes the child's expression of its parent's."""
    expression = parent.expression and (plain_name(parent.expression) or f"({parent.expression})")
    return Variable(name, lambda: take(referent(parent.read())), expression and form
                    and form.format(expression))


def list_printed(parent: Variable, first: int) -> list[Variable]:
    @functools.cache
    def under(trust: str) -> list[tuple[str, gdb.Value]]:
        return printed_children(gdb.default_visualizer(referent(parent.read())), first)

    def read(index: int) -> gdb.Value:
        return under(server.state().trust)[index][1]

    return [Variable(name, functools.partial(read, index))
            for index, (name, _) in enumerate(under(server.state().trust))]


def list_children(parent: Variable, first: int) -> Iterator[Variable]:
    value = referent(parent.read())
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_PTR:
        target = child_of(parent, "*" + parent.name, gdb.Value.dereference, "*{}")
        is_aggregate = kind.target().strip_typedefs().code in values.AGGREGATES
        yield from list_children(target, first) if is_aggregate else [target]
    elif kind.code == gdb.TYPE_CODE_ARRAY:
        for index in range(first, element_count(kind)):
            yield child_of(parent, f"[{index}]", operator.itemgetter(index), f"{{}}[{index}]")
    else:
        # A pretty-printer fails at an unknown member, and the raw ones then show what is known.
        with contextlib.suppress(gdb.error):
            if hasattr(gdb.default_visualizer(value), "children"):
                yield from list_printed(parent, first)
                return
        for field in values.members(kind)[first:]:
            form = plain_name(field.name or "") and not field.is_base_class
            yield child_of(parent, field.name or "<anonymous>", operator.itemgetter(field),
                           f"{{}}.{field.name}" if form else None)


def element_count(kind: gdb.Type) -> int:
    return int(kind.sizeof // (kind.target().sizeof or 1))


def has_children(kind: gdb.Type) -> bool:
    if kind.code == gdb.TYPE_CODE_PTR:
        return kind.target().strip_typedefs().code not in (gdb.TYPE_CODE_VOID, gdb.TYPE_CODE_FUNC)
    return kind.code in (*values.AGGREGATES, gdb.TYPE_CODE_ARRAY)


def summarise(variable: Variable) -> Body:
    described: Body = {"value": values.UNAVAILABLE}
    with contextlib.suppress(gdb.error, IndexError):
        value = variable.read()
        described["type"] = places.escaped(str(value.type))
        kind = referent(value).type.strip_typedefs()
        if kind.code == gdb.TYPE_CODE_ARRAY:
            described["indexedVariables"] = element_count(kind)
        if has_children(kind) and kind.code != gdb.TYPE_CODE_PTR:
            described.update(value="{...}", has_children=True)
        text = value.format_string(max_elements=SUMMARY_ELEMENTS, max_depth=1, pretty_structs=False,
                                   deref_refs=True)
        is_omitted = text == omitted.OPTIMISED_OUT and omitted.is_among_them(variable.name)
        described["value"] = values.UNAVAILABLE if is_omitted else places.escaped(text)
        if values.UNAVAILABLE in text:
            described["value"] = printers.better_text(value) or described["value"]
        if kind.code == gdb.TYPE_CODE_PTR:
            described["has_children"] = has_children(kind) and int(referent(value)) != 0
    return described


def describe(frame: Frame, variables: list[Variable], refer: Referrer) -> list[Body]:
    """A value is marked as inferred if it differs once only exact ones are shown."""
    frame.select()
    summaries = exact = [summarise(variable) for variable in variables]
    if server.state().trust != "exact":
        with trust.looking_with("exact"):
            exact = trust.in_frame(frame.level or 0, lambda: [summarise(each) for each in variables]) or []
    for variable, summary, certain in zip(variables, summaries, exact or [{}] * len(variables)):
        if summary["value"] not in (certain.get("value"), values.UNAVAILABLE, omitted.OPTIMISED_OUT):
            summary["value"] += " (inferred)"
        complete(summary, frame, variable, refer)
    return summaries


def describe_result(frame: Frame, variable: Variable, value: gdb.Value, refer: Referrer) -> Body:
    """Of an expression that has called a function, which is not called again until it is expanded."""
    summary = summarise(variable._replace(read=lambda: value))
    complete(summary, frame, variable, refer)
    return summary


def complete(summary: Body, frame: Frame, variable: Variable, refer: Referrer) -> None:
    children = Container(frame, functools.partial(list_children, variable))
    summary.update(name=places.escaped(variable.name), presentationHint={"attributes": ["readOnly"]},
                   variablesReference=refer(children) if summary.pop("has_children", False) else 0)
    if variable.expression:
        summary["evaluateName"] = variable.expression


def list_container(container: Container, first: int = 0, count: int = 0) -> list[Variable]:
    container.frame.select()
    return list(itertools.islice(container.list_children(first), min(count or MOST_CHILDREN, MOST_CHILDREN)))
