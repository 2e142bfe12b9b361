"""What importing the project's modules does to tables in other modules.

The first few modules are initialised when they are imported. The rest wait until a table lacks a key, and
then only the statements that mention the key run. So a registry of any size costs one file for each lookup.
"""

from __future__ import annotations

import ast
from itertools import islice

from gradguard.interpreter.machine import Machine
from gradguard.interpreter.modules import Module, module_at, reaches_out
from gradguard.interpreter.outline import folded
from gradguard.limits import LIMITS


class Registrar:
    def __init__(self, m: Machine) -> None:
        self.m = m
        self._asked: set[tuple[str, int]] = set()
        self._is_busy = False  # registering asks the table whether the key is taken

    def register(self, key: str) -> bool:
        """Run the waiting statements that could register this key. Whether there were any."""
        m = self.m
        question = key, len(m.initialised) + len(m.deferred)
        if not m.initialised or self._is_busy or question in self._asked:
            return False
        self._asked.add(question)
        self._is_busy, ran = True, False
        try:
            for module in self._mentioning("import_module") + self._mentioning("__import__(") if m.deferred else ():
                module.scan(m)
            for module in self._mentioning(key):
                for top in module.outline.mentioning(key):
                    if reaches_out(top) or (isinstance(top, ast.ClassDef) and (top.bases or top.keywords)):
                        ran |= module.run_once(m, top)
        finally:
            self._is_busy = False
        return ran

    def _mentioning(self, key: str) -> list[Module]:
        m = self.m
        started = [module.outline.source.path for module in m.initialised]
        found = m.loader.mentioning(key, started, list(m.deferred))
        if len(found) > LIMITS.registering_files:
            m.gap("limit", f"many files mention `{key}`, and only some were asked whether they register it")
            found.sort(key=lambda location: folded(key) not in folded(str(location.file and location.file.stem)))
        known = len(m.modules)
        modules = [module_at(m, location) for location in found[: LIMITS.registering_files]]
        # Parsing a line costs about a step, and the run holds on to the tree.
        opened = (it for it in islice(m.modules.values(), known, None) if isinstance(it, Module))
        m.budget -= sum(len(module.outline.source.lines) for module in opened)
        return [module for module in modules if isinstance(module, Module)]
