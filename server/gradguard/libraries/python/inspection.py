"""`inspect` and `pydoc.locate`, as registries use them to find a class and to see which arguments it takes."""

from __future__ import annotations

from functools import partial

from gradguard.interpreter.choices import boolean
from gradguard.interpreter.functions import Function
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class, Instance
from gradguard.interpreter.sequences import Sequence, tuple_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NONE, Args, Bound, Const, Lazy, Native, Value, is_none
from gradguard.libraries.python.constants import for_each_choice, text_of, to_value
from gradguard.libraries.python.containers import TUPLE
from gradguard.libraries.python.evaluation import located
from gradguard.libraries.python.iteration import BUILTINS
from gradguard.libraries.python.records import NAMESPACE
from gradguard.libraries.shelves import Shelf, foreign

INSPECT, PYDOC = Shelf("inspect"), Shelf("pydoc")
_KINDS = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL", "KEYWORD_ONLY", "VAR_KEYWORD")
_EMPTY = INSPECT.add(Class("_empty"), "_empty")
_PARAMETER = Class("Parameter", members={"empty": _EMPTY, **{kind: Const(n) for n, kind in enumerate(_KINDS)}})
INSPECT.add(_PARAMETER, "Parameter", "Signature")


def _is_a(kind: str) -> Native:
    def test(m: Machine, args: Args) -> Value:
        value = args.at(0)
        if isinstance(value, Unknown):
            return boolean(m, value.fact(m, ("is a", kind)))
        return Const(("method" if isinstance(value, Bound) else value.type_name) == kind)

    return Native(for_each_choice(test))


INSPECT.members.update({f"is{kind}": _is_a(kind) for kind in ("function", "method", "module")}, isclass=_is_a("type"))


def function_of(m: Machine, target: Value) -> Function | None:
    """The definition that calling this runs, behind its decorators."""
    inner = (target.lookup(m, "__init__") or NONE) if isinstance(target, Class) else target
    inner = inner.function if isinstance(inner, Bound) else inner
    while isinstance(inner, Function) and inner.wraps:
        inner = inner.wraps
    return inner if isinstance(inner, Function) else None


def _parameters(m: Machine, function: Function) -> dict[str, Value]:
    spec = function.node.args
    defaults = {argument: default for argument, default in function.parameters() if default}
    rest, named = ([argument] if argument else [] for argument in (spec.vararg, spec.kwarg))
    groups = (spec.posonlyargs, spec.args, rest, spec.kwonlyargs, named)
    found: dict[str, Value] = {}
    for kind, argument in ((kind, argument) for kind, group in enumerate(groups) for argument in group):
        default = Lazy(partial(function.default, m, defaults[argument])) if argument in defaults else _EMPTY
        found[argument.arg] = Instance(
            m,
            _PARAMETER,
            {"name": Const(argument.arg), "kind": Const(kind), "default": default, "annotation": foreign()},
        )
    return found


@INSPECT.function("signature")
@for_each_choice
def _signature(m: Machine, args: Args) -> Value:
    function = function_of(m, args.at(0))
    if function is None or function.scope.module.outline.origin == "stub":
        return foreign()
    parameters = list(_parameters(m, function).items())[isinstance(args.at(0), (Class, Bound)) :]
    signature = Instance(m, NAMESPACE, {"parameters": Mapping(m, dict(parameters))})
    signature.attributes.update(bind=foreign(), bind_partial=foreign(), replace=foreign(), return_annotation=foreign())
    return signature


@INSPECT.function("getfullargspec", "getargspec")
@for_each_choice
def _argument_spec(m: Machine, args: Args) -> Value:
    function = function_of(m, args.at(0))
    if function is None or function.scope.module.outline.origin == "stub":
        return foreign()
    spec = function.node.args
    fields = {
        "args": [argument.arg for argument in (*spec.posonlyargs, *spec.args)],
        "varargs": spec.vararg and spec.vararg.arg,
        "varkw": spec.kwarg and spec.kwarg.arg,
        "defaults": tuple(function.default(m, default) for default in spec.defaults) or None,
        "kwonlyargs": [argument.arg for argument in spec.kwonlyargs],
    }
    made = TUPLE.construct(m, Args([]), tuple_of(m, *(to_value(m, held) for held in fields.values())))
    made.attributes.update(
        {name: to_value(m, held) for name, held in fields.items()}, keywords=to_value(m, fields["varkw"])
    )
    return made


@INSPECT.function("getmembers")
def _members(m: Machine, args: Args) -> Value:
    owner, wanted = args.at(0), args.at(1, "predicate")
    names = BUILTINS.members["dir"].call(m, Args([owner]))
    if not isinstance(names, Sequence):
        return m.unknown("the members of an object that is not known")
    found = Sequence(m, [])
    for name in names.items:
        member = owner.attribute(m, str(name.key())).now(m)
        if cond := (name if is_none(wanted) else wanted.call(m, Args([member]))).truth(m):
            found.append(m, tuple_of(m, name, member), cond)
    return found


@PYDOC.function("locate")
@for_each_choice
def locate(m: Machine, args: Args) -> Value:
    name = text_of(args.get(0))
    return located(m, name) if name else m.unknown("a class chosen by an unknown name")
