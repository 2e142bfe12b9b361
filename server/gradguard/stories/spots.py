"""From where the interpreter was to the user's code: places, expressions and names."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from gradguard.autograd.tensors import Action, Argument, CallForm, Saved, Tensor
from gradguard.autograd.tensors import Write as TapeWrite
from gradguard.interpreter.choices import Choice
from gradguard.interpreter.frames import Binding, Site
from gradguard.interpreter.gaps import Gap
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.unknowns import Unknown
from gradguard.rules.story import Alias, Lost, Save, Spot, Write
from gradguard.source.text import Place

MAX_CALLERS = 8
MAX_ALIASES = 12


def users_site(site: Site | None) -> Site | None:
    """What happens inside a package happens at the user's call."""
    while site is not None and site.frame.module.outline.origin != "project":
        site = site.frame.called_from
    return site if site is not None and hasattr(site.node, "lineno") else None


def _head(node: ast.AST) -> ast.AST:
    """A compound statement is shown by its first expression, a definition or a parameter by its name."""
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.arg)):
        keyword = "class " if isinstance(node, ast.ClassDef) else "def "
        end = node.col_offset + len((node.arg if isinstance(node, ast.arg) else keyword + node.name).encode())
        return ast.Pass(lineno=node.lineno, col_offset=node.col_offset, end_lineno=node.lineno, end_col_offset=end)
    if isinstance(node, (ast.With, ast.AsyncWith)):
        return node.items[0].context_expr
    return getattr(node, "iter", None) or (node.test if isinstance(node, (ast.If, ast.While)) else node)


def place_of(site: Site, node: ast.AST | None = None) -> Place:
    return site.frame.module.outline.source.place(_head(node or site.node))  # type: ignore[arg-type]


def spot_of(site: Site | None, node: ast.AST | None = None) -> Spot | None:
    """With `node`, that part of the code at the site, which must then be the user's own."""
    own = users_site(site)
    if own is None or (node is not None and own is not site):
        return None
    callers: list[Place] = []
    caller = users_site(own.frame.called_from)
    while caller is not None and len(callers) < MAX_CALLERS:
        if not isinstance(caller.node, (ast.FunctionDef, ast.ClassDef)):  # an entry point has no real caller
            callers.append(place_of(caller))
        caller = users_site(caller.frame.called_from)
    place = place_of(own, node)
    return Spot(place, own.frame.module.outline.source.code(place), tuple(callers))


def argument_spot(site: Site, argument: Argument, form: CallForm) -> Spot | None:
    node = _argument_node(site.node, argument, form)
    return spot_of(site, node) if node else None


def _argument_node(node: ast.AST, argument: Argument, form: CallForm) -> ast.AST | None:
    if argument is None or form == "inside":
        return None
    if isinstance(argument, str):
        return next((keyword.value for keyword in getattr(node, "keywords", ()) if keyword.arg == argument), None)
    parts: list[ast.expr] = []
    if isinstance(node, ast.Call):
        receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        parts = node.args if form == "function" else receiver and receiver + node.args
    elif isinstance(node, ast.BinOp):
        parts = [node.right, node.left] if form == "reflected" else [node.left, node.right]
    elif isinstance(node, ast.AugAssign):
        parts = [node.value, node.target] if form == "reflected" else [node.target, node.value]
    elif isinstance(node, ast.Subscript):
        parts = [node.value, node.slice]
    elif isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Subscript):
        parts = [target.value, target.slice, node.value]
    elif isinstance(node, ast.UnaryOp):
        parts = [node.operand]
    is_plain = argument < len(parts) and not any(isinstance(part, ast.Starred) for part in parts[: argument + 1])
    return parts[argument] if is_plain else None


def describe_write(write: TapeWrite, uncounted: str | None = None, repeats: bool = False) -> Write | None:
    action = write.action
    spot = spot_of(action.site)
    if spot is None:
        return None
    inside = users_site(action.site) is not action.site
    form = "library" if inside and action.form != "step" else action.form
    flag = action.flag if users_site(action.flag) is action.flag else None
    return Write(
        spot,
        form,
        action.operation,
        _target(action),
        spot_of(flag) or _keyword_spot(action),
        spot_of(action.builder),
        action.in_container and not inside,
        uncounted or action.uncounted or write.tensor.uncounted,  # type: ignore[arg-type]
        repeats,
    )


def _keyword_spot(action: Action) -> Spot | None:
    given = action.builder or action.site
    return argument_spot(given, "max_norm", "function") if action.form == "flag" else None


def _target(action: Action) -> Spot | None:
    if isinstance(action.target, ast.AST):
        return spot_of(action.site, action.target)
    form: CallForm = "inside" if action.in_container else "method" if action.form == "method" else "function"
    return argument_spot(action.site, action.argument, form)


def _stub_name(site: Site | None) -> str | None:
    """A stub's operations only stand in for the real ones, so what it saves goes by the name that the user called."""
    name = None
    while site is not None and site.frame.module.outline.origin == "stub":
        if function := site.frame.function:
            name = function.owner.name if function.owner and function.name == "__init__" else function.name
        site = site.frame.called_from
    return name


def describe_save(saved: Saved) -> Save | None:
    node = saved.node
    spot = spot_of(node.site)
    operand = argument_spot(node.site, saved.argument, node.called_as)
    return (
        Save(spot, _stub_name(node.site) or node.operation, saved.what, operand, spot_of(node.builder), saved.device)
        if spot
        else None
    )


def describe_lost(value: Unknown | None) -> Lost | None:
    site = users_site(value.site) if value else None
    return Lost(f"it comes from {value.reason}", place_of(site) if site else None) if value else None


def describe_gap(gap: Gap) -> Lost:
    site = users_site(gap.site)
    return Lost(gap.reason, place_of(site) if site else None, gap.kind)


def describe_gaps(gaps: list[Gap]) -> tuple[Lost, ...]:
    """Each once, however often its line ran."""
    distinct = {(gap.site.node, gap.reason): gap for gap in gaps}
    return tuple(dict.fromkeys(map(describe_gap, distinct.values())))


class Names:
    """What the user called each tensor."""

    def __init__(self, m: Machine) -> None:
        self.m = m

    @cached_property
    def _bindings(self) -> dict[object, list[Binding]]:
        found = defaultdict(list)
        for binding in self.m.bindings:
            if isinstance(binding.target, (ast.Name, ast.Attribute)) and users_site(binding.site) is binding.site:
                value = binding.value
                for option in value.parts() if isinstance(value, Choice) else [getattr(value, "became", None) or value]:
                    found[option].append(binding)
        return found

    def of(self, value: object, used_at: Site | None) -> str | None:
        """Its name in the function that used it, else its first."""
        if used_at is not None and users_site(used_at) is used_at:
            read = {node.id for node in ast.walk(_head(used_at.node)) if isinstance(node, ast.Name)}
            for name in sorted(read):
                if used_at.frame.names.get(name) is value:
                    return name
        bindings = self._bindings.get(value)
        return ast.unparse(bindings[0].target) if bindings and bindings[0].target else None

    def aliases(self, written: Tensor, at: Site | None = None) -> tuple[Alias, ...]:
        """From a tensor back to where its memory came from."""
        chain = list(self._links(written, at))
        return tuple(chain if len(chain) <= MAX_ALIASES else chain[: MAX_ALIASES - 1] + chain[-1:])

    def _links(self, tensor: Tensor | None, used_at: Site | None) -> Iterator[Alias]:
        while tensor is not None:
            site, operation = tensor.site, tensor.operation
            name = operation if tensor.relation == "argument" else self.of(tensor, used_at)
            # What an in-place layer returns is known to the user as that layer's result.
            if tensor.parent is None and tensor.relation == "result":
                for write in tensor.memory.writes:
                    if write.action.form == "flag" and any(
                        s.what == "result" and s.node.site == write.action.site for s in tensor.memory.saves
                    ):
                        site, operation = write.action.site, write.action.operation
                        break
            # `x[i][j]` is one step to the reader.
            is_step = name is None and tensor.relation == "view" and operation == "__getitem__" and used_at is not None
            is_part = is_step and used_at is not None and getattr(used_at.node, "value", None) is site.node
            if not is_part and (spot := spot_of(site)):
                yield Alias(spot, tensor.relation, operation, name)
            used_at, tensor = tensor.site, tensor.parent
