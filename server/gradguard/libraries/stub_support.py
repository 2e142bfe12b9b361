"""The module `_gradguard`, through which a stub says what Python cannot."""

from __future__ import annotations

import ast

from gradguard.interpreter.conditions import TRUE
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.modules import Module, import_module, named_unknown
from gradguard.interpreter.values import NONE, Args, Const, Native, Value, constant
from gradguard.libraries.command_lines.lightning_cli import construct, parse_settings
from gradguard.libraries.command_lines.signatures import slots_of
from gradguard.libraries.overlays import installed
from gradguard.libraries.python.constants import text_of, to_value
from gradguard.libraries.python.inspection import locate
from gradguard.libraries.shelves import Shelf, foreign
from gradguard.source.missing import not_installed

SUPPORT = Shelf("_gradguard")
SUPPORT.members.update(parse_settings=Native(parse_settings), construct=Native(construct), locate=Native(locate))
SUPPORT.function("plain")(lambda m, args: foreign())


@SUPPORT.function("unknown")
def _unknown(m: Machine, args: Args) -> Value:
    """`unknown(label, reason)`."""
    return named_unknown(
        m, text_of(args.get(1)) or "a part of a library that is not modelled", str(constant(args.get(0)))
    )


@SUPPORT.function("unknown_in")
def _unknown_in(m: Machine, args: Args) -> Value:
    """`unknown_in(package, label, reason)`: a package that is not installed is the better reason."""
    package, label, reason = (str(constant(value)) for value in args.positional)
    is_there = m.loader.find(package, m.home.outline.source.path)
    return named_unknown(m, reason if is_there else not_installed(package), label)


@SUPPORT.function("arguments_of")
def _arguments_of(m: Machine, args: Args) -> Value:
    """Their names; none, of a function that is not known."""
    return to_value(m, [slot.name for slot in slots_of(m, args.at(0))])


@SUPPORT.function("exports")
def _exports(m: Machine, args: Args) -> Value:
    """`hasattr`, but false of a package that is not installed."""
    return Const(args.at(0).has_attribute(m, str(constant(args.get(1)))) == TRUE)


@SUPPORT.function("defined_in")
def _defined_in(m: Machine, args: Args) -> Value:
    """`defined_in(package, name)`: the function of that name in a module that the package star-imports, or None."""
    package, name = installed(m, *str(constant(args.get(0))).split(".")), text_of(args.get(1))
    if not isinstance(package, Module) or not name:
        return NONE
    modules = [
        star.module or "" for _, star in package.outline.binders.get("*", ()) if isinstance(star, ast.ImportFrom)
    ]
    for inner in sorted(modules, key=lambda inner: inner[:3] != name[:3]):
        if m.loader.may_define(inner, 1, package.outline.source.path, f"def {name}("):
            module = import_module(m, inner, 1, package)
            if isinstance(module, Module) and name in module.outline.binders:
                return module.attribute(m, name)
    return NONE
