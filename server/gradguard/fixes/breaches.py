"""The plain ways to let a gradient arrive. All but the one for a leak change training, as they are meant to."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradguard.fixes.candidate import Candidate, Case, Family, need, quoted, require, shaped, torch_name
from gradguard.fixes.names import dotted
from gradguard.fixes.rewrite import call_method
from gradguard.fixes.syntax import File, Splice
from gradguard.interpreter.unknowns import label_of
from gradguard.rules.story import Breach

_LEARNS = "The gradient now gets to the weights behind it."
_SAME_VALUES = ("to", "cuda", "cpu", "float", "double", "half", "type", "view", "reshape", "unsqueeze", "squeeze")


def _breach(case: Case) -> Breach:
    return need(case.story.breach)


def remove_cut(case: Case) -> Iterator[Candidate]:
    """`x.detach()`, `x.item()`, `x.data` and `float(x)` become `x`."""
    require(case.story.detail in ("detach", "data", "number"))
    file, cut = case.expression(_breach(case).spot)
    access = cut.func if isinstance(cut, ast.Call) else cut
    if isinstance(access, ast.Attribute):
        require(access.attr in ("detach", "data", "item") and not getattr(cut, "args", ()))
        start, end = file.span(cut)
        splice, name = Splice(file.path, file.text.rindex(".", start, end), end, ""), f".{access.attr}"
    else:
        call = shaped(cut, ast.Call)
        require(dotted(access) == "float" and len(call.args) == 1)
        is_atom = isinstance(call.args[0], (ast.Name, ast.Attribute, ast.Call, ast.Subscript))
        splice, name = (
            file.replace(call, file.code(call.args[0]) if is_atom else f"({file.code(call.args[0])})"),
            "float",
        )
    # What follows would be handed a tensor where it had a number, or copy it again.
    parent = file.parent[cut]
    require(not (isinstance(parent, ast.Call) and label_of(parent) in ("tensor", "Tensor", "Variable")))
    yield Candidate(f"Remove `{name}`", _LEARNS, [splice], "updates")


def stack_for_copy(case: Case) -> Iterator[Candidate]:
    """`torch.tensor(losses)` becomes `torch.stack(losses)`, where a name or a comprehension gives the list."""
    require(case.story.detail == "copy")
    file, call = case.call(_breach(case).spot)
    require(label_of(call) == "tensor" and len(call.args) == 1)
    given = call.args[0]
    values = [given] if not isinstance(given, ast.Name) else _assigned(file, call, given.id)
    require(values and all(isinstance(value, (ast.List, ast.ListComp)) for value in values))
    items = [item for value in values for item in getattr(value, "elts", None) or [getattr(value, "elt", value)]]
    require(not any(isinstance(item, (ast.Constant, ast.ListComp, ast.Tuple)) for item in items))
    require(not any(isinstance(item, ast.List) and item.elts for item in items))
    require(all(keyword.arg in ("requires_grad", "device") for keyword in call.keywords))
    torch, imports = torch_name(file)
    splices = [*imports, file.replace(call, f"{torch}.stack({file.code(given)})")]
    yield Candidate("Use `torch.stack`, which keeps the graphs", _LEARNS, splices, "updates")


def _assigned(file: File, use: ast.expr, name: str) -> list[ast.expr]:
    statements = (node for node in ast.walk(file.scope(use)) if isinstance(node, ast.Assign))
    return [node.value for node in statements if dotted(node.targets[0]) == name]


def create_graph(case: Case) -> Iterator[Candidate]:
    require(case.story.detail == "gradient")
    file, call = case.call(_breach(case).spot)
    given = next((keyword.value for keyword in call.keywords if keyword.arg == "create_graph"), None)
    require(
        len(call.args) < 4
        and not any(keyword.arg == "retain_graph" and file.code(keyword.value) != "True" for keyword in call.keywords)
    )
    last = max([file.span(part)[1] for part in call.args] + [file.span(part)[1] for part in call.keywords])
    require(file.text[last : file.span(call)[1] - 1].strip() in ("", ","))  # no bracket closes after it
    splice = file.replace(given, "True") if given else file.insert(last, ", create_graph=True")
    yield Candidate("Pass `create_graph=True`", _LEARNS, [splice], "updates")


def reparameterise(case: Case) -> Iterator[Candidate]:
    require(case.story.detail == "sample")
    file, call = case.call(_breach(case).spot)
    access = shaped(call.func, ast.Attribute)
    require(access.attr == "sample")
    splice = file.insert(file.span(access)[1] - len(access.attr), "r")
    yield Candidate("Use `rsample`", _LEARNS, [splice], "updates")


def make_leaf(case: Case) -> Iterator[Candidate]:
    """Only where the tensor is made, or updated, from itself: elsewhere this would cut a graph that trains."""
    require(case.story.detail != "parameter")
    file, made = case.expression(_breach(case).spot)
    statement = shaped(file.parent[made], ast.Assign)
    flags = (
        node
        for node in ast.walk(made)
        if "requires_grad" in (getattr(node, "arg", None), getattr(node, "attr", "").rstrip("_"))
    )
    gradients = (node.value for node in ast.walk(made) if isinstance(node, ast.Attribute) and node.attr == "grad")
    require(any(flags) or dotted(statement.targets[0]) in set(map(dotted, gradients)) - {None})
    splices = call_method(file, made, "detach().requires_grad_")
    yield Candidate("Make the result a leaf", "It gets a `.grad` of its own.", splices, "updates")


def wrap_last(case: Case) -> Iterator[Candidate]:
    """`nn.Parameter(x).to(device)` becomes `nn.Parameter(x.to(device))`, where that only moves, casts or reshapes."""
    file, made = case.call(_breach(case).spot)
    inner = made
    while label_of(inner) in _SAME_VALUES:
        inner = shaped(shaped(inner.func, ast.Attribute).value, ast.Call)
    require(inner is not made and label_of(inner) == "Parameter" and inner.args)
    data = inner.args[0]
    require(isinstance(data, (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.BinOp)))
    start, end = file.span(inner)[1], file.span(made)[1]
    code = f"({file.code(data)})" if isinstance(data, ast.BinOp) else file.code(data)
    splices = [file.replace(data, code + file.text[start:end]), Splice(file.path, start, end, "")]
    yield Candidate("Make the parameter last", "It is then a leaf, and a module registers it.", splices, "updates")


def retain_grad(case: Case) -> Iterator[Candidate]:
    require(case.story.detail == "grad")
    file, made = case.expression(_breach(case).spot)
    statement = shaped(file.parent[made], ast.Assign)
    name = need(dotted(statement.targets[0]))
    require(name not in {dotted(node) for node in ast.walk(made) if isinstance(node, ast.expr)})
    lines = [f"if {name}.requires_grad:", f"{file.indent_unit}{name}.retain_grad()"]
    effect = "Its `.grad` is filled, but an optimizer still refuses it."
    yield Candidate(f"Keep the gradient of {quoted(name)}", effect, [file.after(statement, lines)], "updates")


def flag_earlier(case: Case) -> Iterator[Candidate]:
    require(case.story.detail == "flagged")
    file, flag = case.statement(case.story.cause)
    access = flag.value.func if isinstance(flag, ast.Expr) and isinstance(flag.value, ast.Call) else None
    owner = shaped(access or shaped(flag, ast.Assign).targets[0], ast.Attribute).value
    name, block, first = shaped(owner, ast.Name).id, file.block(flag), None
    for earlier in reversed(block[: block.index(flag)]):
        uses = [node for node in ast.walk(earlier) if isinstance(node, ast.Name) and node.id == name]
        if any(isinstance(use.ctx, ast.Store) for use in uses):
            break
        first = earlier if uses else first
    splices = [file.before(need(first), file.lines_of([flag])), file.remove(flag)]
    yield Candidate(
        f"Ask for the gradient of {quoted(name)} before it is used", "It is then in the graph.", splices, "updates"
    )


def clear_after_step(case: Case) -> Iterator[Candidate]:
    breach, effect = _breach(case), "Each step uses its own gradients."
    require(case.story.detail in ("cleared", "uncleared"))
    file, step = case.statement(breach.step)
    call = shaped(shaped(step, ast.Expr).value, ast.Call)
    if case.story.detail == "cleared":
        home, clearing = case.statement(breach.spot)
        require(home.path == file.path and clearing in file.block(step) and isinstance(clearing, ast.Expr))
        splices = [file.remove(clearing), file.after(step, file.lines_of([clearing]))]
        yield Candidate("Clear the gradients after the step", effect, splices, "updates")
        return
    access = shaped(call.func, ast.Attribute)
    require(access.attr == "step" and len(call.args) < 2 and not call.keywords)
    # `scaler.step(optimizer)` names it in its argument. For `optimizer.step(closure)` the proof fails.
    line = f"{need(dotted(call.args[0] if call.args else access.value))}.zero_grad()"
    yield Candidate(f"Add {quoted(line)} after the step", effect, [file.after(step, [line])], "updates")


def register_layers(case: Case) -> Iterator[Candidate]:
    require(case.story.detail in ("listed", "empty"))
    file, statement = case.statement(_breach(case).spot)
    value = shaped(statement, ast.Assign).value
    require(isinstance(value, (ast.List, ast.ListComp, ast.Dict, ast.DictComp)))
    # A module's dictionary takes only strings as keys, and its containers take only modules.
    keys = [value.key] if isinstance(value, ast.DictComp) else getattr(value, "keys", [])
    is_dictionary = isinstance(value, (ast.Dict, ast.DictComp))
    require(
        not is_dictionary
        or (
            keys and all(isinstance(key, ast.JoinedStr) or isinstance(getattr(key, "value", None), str) for key in keys)
        )
    )
    require(_breach(case).holds_only_modules)
    has_nn = any(
        alias.name == "nn" or alias.asname == "nn" for node in file.tree.body for alias in getattr(node, "names", ())
    )
    torch, imports = ("", []) if has_nn else torch_name(file)
    kind = f"{torch}{'.' * bool(torch)}nn.Module{'Dict' if is_dictionary else 'List'}"
    start, end = file.span(value)
    splices = [*imports, file.insert(start, f"{kind}("), file.insert(end, ")")]
    yield Candidate(f"Use `{kind}`", "Its layers learn, and are moved and saved with the model.", splices, "updates")


def detach_kept(case: Case) -> Iterator[Candidate]:
    """Each operand that could hold the graph is tried. The proof shows which does."""
    file, store = case.statement(_breach(case).spot)
    given = shaped(getattr(store, "value", None), ast.expr)
    if isinstance(store, ast.Expr):
        call = shaped(given, ast.Call)
        require(label_of(call) == "append" and len(call.args) == 1)
        given = call.args[0]
    own = dotted(store.targets[0]) if isinstance(store, ast.Assign) else None
    parts = [given.left, given.right] if own and isinstance(given, ast.BinOp) else getattr(given, "elts", [given])
    # A helper such as a meter may be handed plain numbers by other callers.
    require(case.story.use is None)
    for part in parts:
        if own not in {dotted(node) for node in ast.walk(part) if isinstance(node, ast.expr)} - {None}:
            effect = "Training is the same, and each graph is released."
            yield Candidate(
                f"Detach {quoted(file.code(part))}",
                effect,
                call_method(file, part, "detach"),
                "leaves",
                remark="it prints without grad_fn",
            )


FAMILIES: dict[str, list[Family]] = {
    "cut-graph": [remove_cut, stack_for_copy, create_graph, reparameterise],
    "non-leaf": [wrap_last, make_leaf, retain_grad],
    "unused-input": [flag_earlier],
    "lost-gradient": [clear_after_step, register_layers],
    "graph-leak": [detach_kept],
}
