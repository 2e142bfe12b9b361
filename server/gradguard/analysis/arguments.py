"""What an entry point is handed when no caller is in view."""

from __future__ import annotations

import ast

from gradguard.analysis.collaborators import class_of
from gradguard.interpreter.choices import boolean, either_value
from gradguard.interpreter.conditions import FALSE, Variable
from gradguard.interpreter.frames import Frame, Site
from gradguard.interpreter.functions import Function
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class, Wrapped
from gradguard.interpreter.sequences import tuple_of
from gradguard.interpreter.unknowns import label_of
from gradguard.interpreter.values import NONE, Args, Bound, Const, Value, is_none
from gradguard.libraries import priors
from gradguard.libraries.priors import is_scalar_name
from gradguard.libraries.python.contexts import Managed
from gradguard.libraries.python.records import DATACLASS_CONSTRUCTOR, Field, declared_fields
from gradguard.libraries.pytorch.modules import MODULE
from gradguard.libraries.pytorch.run import run_of
from gradguard.libraries.pytorch.tensors import (
    Input,
    LikelyInput,
    TensorsInput,
    argument_tensor,
    assume_grad,
)
from gradguard.limits import LIMITS
from gradguard.project.uses import Uses, uses_of

_SCALARS = frozenset({"int", "float", "str", "Size", "dtype", "device", "Literal"})
_COLLECTIONS = frozenset({"list", "List", "Sequence", "dict", "Dict", "Mapping", "Iterable", "tuple", "Tuple"})
KEPT = " kept"


def function_behind(value: Value | None) -> Function | None:
    """The definition whose parameters say what a decorated function takes."""
    while isinstance(value, (Bound, Managed, Wrapped)) or (isinstance(value, Function) and value.wraps):
        value = value.wraps if isinstance(value, Function) else value.function
    return value if isinstance(value, Function) else None


def build(m: Machine, cls: Class, depth: int = 0, known: dict[str, Value] | None = None) -> Value:
    """An instance, with each flag undecided and each required argument as good a guess as the code allows."""
    initialiser = cls.lookup(m, "__init__")
    function, given = function_behind(initialiser), {}
    if initialiser is DATACLASS_CONSTRUCTOR:
        for name, annotation in declared_fields(cls).items():
            default = cls.lookup(m, name)
            if default is None or isinstance(
                default := default.default if isinstance(default, Field) else default, Const
            ):
                given[name] = _setting(m, cls.scope or m.frame, name, annotation, default, cls, depth)
    elif function is not None:
        for parameter, default_node in function.parameters()[1:]:
            default = function.default(m, default_node) if default_node else None
            m.point_at(parameter, function.scope)
            given[parameter.arg] = _setting(m, function.scope, parameter.arg, parameter.annotation, default, cls, depth)
    m.point_at(cls.node, cls.scope)
    args = Args([], given | (known or {}))
    if function is None or (function.node.args.vararg and not given):
        args.spread = Input("a constructor argument that no caller shows", None)
    return cls.call(m, args)


def _flag(m: Machine, name: str, default: Value | None) -> Value:
    if priors.opts_into_writing(name) or not run_of(m).flags_vary:
        return default or Const(False)
    is_on = isinstance(default, Const) and bool(default.value)
    return boolean(m, m.logic.fresh(Variable("setting", name, None, is_on)))


def _is_flag(annotation: ast.expr | None, default: Value | None) -> bool:
    if default is None:
        return annotation is not None and label_of(annotation) == "bool"
    return isinstance(default, Const) and isinstance(default.value, bool)


def _optional_number(m: Machine, name: str, kinds: list[ast.expr], default: Value | None) -> Value | None:
    """A rate that is zero, or a factor that is None, unless it is set."""
    is_rate = priors.is_dropout_rate(name) and isinstance(default, Const) and default.value == 0
    is_factor = default is not None and is_none(default) and {label_of(kind) for kind in kinds} - {""} == {"float"}
    if default is None or not (is_rate or is_factor):
        return None
    return either_value(m, _flag(m, f"{name} given", None).truth(m), Const(0.1) if is_rate else m.plain(), default)


def _setting(
    m: Machine, scope: Frame, name: str, annotation: ast.expr | None, default: Value | None, owner: Class, depth: int
) -> Value:
    if _is_flag(annotation, default):
        return _flag(m, name, default)
    kinds = _alternatives(annotation)
    if optional := _optional_number(m, name, kinds, default):
        return optional
    if default is not None and not (is_none(default) and name == "config"):
        return default
    if kinds and all(label_of(kind) in _SCALARS or _is_none(kind) for kind in kinds):
        return m.plain()
    if depth < LIMITS.argument_depth and (config := _config_class(m, scope, name, kinds, owner)):
        return build(m, config, depth + 1)
    if depth < LIMITS.argument_depth and kinds and (part := _module_class(m, scope, kinds[0])):
        return part if label_of(kinds[0]) in ("Type", "type") or priors.holds_class(name) else build(m, part, depth + 1)
    in_view = not kinds and not depth and owner.node and scope.module is m.home
    if in_view and owner.node and (collaborator := class_of(m, owner.node, name)):
        return build(m, collaborator, LIMITS.argument_depth)
    value = Input("a constructor argument that no caller shows", None)
    value.label = name
    return value


def _module_class(m: Machine, scope: Frame, kind: ast.expr) -> Class | None:
    if isinstance(kind, ast.Subscript) and label_of(kind) in ("Type", "type"):
        kind = _alternatives(kind.slice)[0]
    cls = m.evaluate_in(scope, kind) if isinstance(kind, (ast.Name, ast.Attribute)) else None
    return cls if isinstance(cls, Class) and cls.node and MODULE in cls.mro else None


def _config_class(m: Machine, scope: Frame, name: str, kinds: list[ast.expr], owner: Class) -> Class | None:
    named = [m.evaluate_in(scope, kind) for kind in kinds if isinstance(kind, (ast.Name, ast.Attribute))]
    if not kinds and priors.is_configuration(name):
        # The file's config class whose name is most like this class's.
        candidates = [bound for bound in m.home.outline.binders if bound.endswith("Config")]
        best = max(candidates, key=lambda bound: (_shared_start(bound, owner.name), -len(bound)), default=None)
        m.loader.note_read(m.home.outline, "")
        named = [m.home.find(m, best) or NONE] if best else []
    for cls in named:
        is_record = isinstance(cls, Class) and (cls.lookup(m, "__match_args__") or priors.is_configuration(cls.name))
        if isinstance(cls, Class) and is_record and cls.node and MODULE not in cls.mro:
            return cls
    return None


def _shared_start(first: str, second: str) -> int:
    return next(
        (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), min(len(first), len(second))
    )


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def _alternatives(annotation: ast.expr | None) -> list[ast.expr]:
    if annotation is None:
        return []
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        return [ast.copy_location(ast.Name(annotation.value.rpartition(".")[2]), annotation)]
    if isinstance(annotation, ast.BinOp):
        return _alternatives(annotation.left) + _alternatives(annotation.right)
    if isinstance(annotation, ast.Subscript) and label_of(annotation) in ("Optional", "Union"):
        kinds = [
            kind for inner in getattr(annotation.slice, "elts", [annotation.slice]) for kind in _alternatives(inner)
        ]
        return kinds + ([ast.Constant(None)] if label_of(annotation) == "Optional" else [])
    return [annotation]


def inputs_for(m: Machine, function: Function, bound: bool, is_forward: bool, flags: dict[str, Value]) -> Args:
    """`flags` holds the settings of an earlier call, which a second call repeats."""
    given: dict[str, Value] = {}
    run_of(m).activations |= _uses_of(function).activations
    for position, (parameter, default_node) in enumerate(function.parameters()[bound:]):
        default = function.default(m, default_node) if default_node else None
        name, site = parameter.arg, Site(function.scope, parameter, m.steps, None)
        if name == "out" and default is not None:
            continue  # passing it opts in to a write, as `inplace` does
        if default is not None and is_none(default) and priors.serves_generation(name):
            continue
        kinds = _alternatives(parameter.annotation)
        is_optional = (default is None or is_none(default)) and _goes_either_way(function, name)
        if _is_flag(parameter.annotation, default):
            given[name] = flags[name] = flags.get(name) or _flag(m, name, default)
        elif setting := flags.get(f"{name} set") or _optional_number(m, name, kinds, default):
            given[name] = flags[f"{name} set"] = setting
        elif value := (
            _collaborator(m, function, name, kinds, is_forward, flags)
            or _input(m, name, site, kinds, default, is_forward, position == 0)
            or (is_optional and _input(m, name, site, kinds, None, is_forward, position == 0))
        ):
            if position > 0 and (default is not None or any(map(_is_none, kinds)) or is_optional):
                passed = flags[name] = flags.get(name) or _flag(m, f"{name} given", Const(default is None))
                value = either_value(m, passed.truth(m), value, NONE)
            given[name] = value
    args = Args([], given)
    if function.node.args.vararg:
        args.spread = (LikelyInput if is_forward else Input)("an argument that no caller shows", None)
    return args


def _uses_of(function: Function) -> Uses:
    return uses_of(function.scope.module.outline, function.node)


def _goes_either_way(function: Function, name: str) -> bool:
    """An argument that the function tests for None is taken both as given and as None."""
    if priors.is_carried_state(name):
        return False
    return name in _uses_of(function).tested_for_none


def _collaborator(
    m: Machine, function: Function, name: str, kinds: list[ast.expr], is_forward: bool, kept: dict[str, Value]
) -> Value | None:
    """An object such as a cache, which a second call is handed again."""
    is_new = name + KEPT not in kept and is_forward and not kinds and function.scope.module is m.home
    if is_new and (cls := class_of(m, function.node, name)):
        kept[name + KEPT] = build(m, cls, LIMITS.argument_depth)
    return kept.get(name + KEPT)


def _input(
    m: Machine, name: str, site: Site, kinds: list[ast.expr], default: Value | None, is_forward: bool, first: bool
) -> Value | None:
    """None keeps the default."""
    if not is_none(default):
        return None
    kinds = [kind for kind in kinds if not _is_none(kind)]
    tensors = [kind for kind in kinds if label_of(kind).endswith("Tensor") and not isinstance(kind, ast.Subscript)]
    if tensors and (len(tensors) == len(kinds) or default is None):
        return _tensor(m, name, site, label_of(tensors[0]))
    inner = (
        kinds[0].slice if kinds and isinstance(kinds[0], ast.Subscript) and label_of(kinds[0]) in _COLLECTIONS else None
    )
    parts = getattr(inner, "elts", [inner]) if inner else []
    holds_tensors = bool(parts) and any(label_of(part).endswith("Tensor") for part in parts)
    if holds_tensors and len(parts) > 1 and all(label_of(part).endswith("Tensor") for part in parts):
        return tuple_of(m, *(_tensor(m, name, site, label_of(part)) for part in parts))
    if default is not None and not first and (kinds or is_scalar_name(name) or not is_forward):
        return None
    if kinds and not holds_tensors and all(label_of(kind) in _SCALARS | _COLLECTIONS | {"ndarray"} for kind in kinds):
        return m.plain()
    kind = TensorsInput if holds_tensors else LikelyInput if is_forward and not kinds else Input
    value = kind("an argument that no caller shows", site)
    value.label = name if not (first and is_forward and is_scalar_name(name)) else "input"
    value.facts["==", None] = FALSE
    return value


def _tensor(m: Machine, name: str, site: Site, kind: str) -> Value:
    tensor = argument_tensor(m, name, site)
    tensor.family = {"LongTensor": "int", "IntTensor": "int", "BoolTensor": "bool"}.get(kind, tensor.family)
    assume_grad(m, tensor)
    return tensor
