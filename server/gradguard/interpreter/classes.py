"""What Python does around the making of a class: metaclasses and `__init_subclass__`."""

from __future__ import annotations

import ast

from gradguard.interpreter.functions import Function
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class, Wrapped
from gradguard.interpreter.sequences import tuple_of
from gradguard.interpreter.values import Args, Const
from gradguard.limits import LIMITS


def finish_class(m: Machine, cls: Class, node: ast.ClassDef) -> None:
    bases = cls.mro[1:]
    keywords = {keyword.arg: m.evaluate(keyword.value) for keyword in node.keywords if keyword.arg}
    named = keywords.pop("metaclass", None)
    metas = [named, *(base.meta for base in bases)]
    cls.meta = next((meta for meta in metas if isinstance(meta, Class) and meta.node), None)
    for base in cls.bases:
        if base.node:
            base.subclasses.append(cls)
    for base in bases:
        if base.on_subclass:
            base.on_subclass(m, cls)
    m.node = node
    setter = cls.lookup(m, "__setattr__")
    # With `__getattribute__`, which is not run, the two rename attributes together: leaving both out agrees.
    if isinstance(setter, Function) and not cls.lookup(m, "__getattribute__"):
        cls.setter_hook = setter
    hook = cls.lookup(m, "__init_subclass__", after=cls)
    hook = hook.function if isinstance(hook, Wrapped) else hook
    if isinstance(hook, Function):
        _run_hook(m, hook, Args([cls], keywords))
    if meta := cls.meta:
        described = [Const(cls.name), tuple_of(m, *cls.bases), Mapping(m, dict(cls.members))]
        outer, meta.making = meta.making, cls
        for name, receiver in (("__new__", meta), ("__init__", cls)):
            if isinstance(method := meta.lookup(m, name), Function):
                _run_hook(m, method, Args([receiver, *described], keywords))
        meta.making = outer


def _run_hook(m: Machine, hook: Function, args: Args) -> None:
    """A hook that registers a class is short. A long one checks or documents it."""
    m.isolated(lambda: m.side_call(hook.node, LIMITS.hook_steps, lambda: hook.call(m, args)))
