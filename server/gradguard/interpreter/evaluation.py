"""The machine that runs Python: it ties the state to the evaluators, which know only `Machine`."""

from __future__ import annotations

import ast
from functools import cached_property

from gradguard.interpreter.expressions import EVALUATORS
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.registries import Registrar
from gradguard.interpreter.statements import EXECUTORS
from gradguard.interpreter.values import Option, Value


class Interpreter(Machine):
    @cached_property
    def _registrar(self) -> Registrar:
        return Registrar(self)

    def register(self, key: str) -> bool:
        return self._registrar.register(key)

    def evaluate(self, node: ast.expr) -> Value:
        self.steps += 1
        evaluator = EVALUATORS.get(type(node))
        value = evaluator(self, node) if evaluator else self.plain()
        if type(value) is Option:
            self.options_read.append(value.name)
        return value

    def block(self, statements: list[ast.stmt]) -> None:
        executed, module = self.executed, self.frame.module
        for statement in statements:
            if not self.path:
                return
            self.tick()
            self.node = statement
            executed[statement] = module
            if executor := EXECUTORS.get(type(statement)):
                executor(self, statement)
