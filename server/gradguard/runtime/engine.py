"""Stands in front of autograd's engine, to see which node raises and which backward frees each node."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from functools import partial
from traceback import walk_tb
from typing import Any

from torch import Tensor
from torch.autograd.graph import GradientEdge

from gradguard.runtime import graph, modes
from gradguard.runtime.calls import CallMode, Recorder, unobserved
from gradguard.runtime.diagnosis import diagnose
from gradguard.runtime.graph import Node
from gradguard.runtime.stacks import Stack, capture

_NO_GRAPH = re.compile(r"element (\d+) of tensors does not require grad")


class WatchedEngine:
    def __init__(self, engine: Any, mode: CallMode) -> None:
        self._engine, self._recorder, self._mode = engine, mode.recorder, mode

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, tensors: Any, grad_tensors: Any, keep_graph: bool, *args: Any, **kwargs: Any) -> Any:
        backward = _Backward(self._recorder, capture(sys._getframe(1)), keep_graph)
        with unobserved():
            consumers = graph.walk(map(_root_node, tensors))
            if self._recorder.silent:
                self._recorder.silent.before_call()
        hooks = [
            node.register_prehook(partial(backward.enter, node, consumers))
            for node in consumers
            if graph.may_save(node.__class__)
        ]
        try:
            # Hooks, custom backwards and the second forward of `checkpoint` can write too.
            with modes.switched(self._mode):
                return self._engine.run_backward(tensors, grad_tensors, keep_graph, *args, **kwargs)
        except RuntimeError as error:
            try:
                backward.explain(error, consumers)
                backward.explain_refusal(error, tensors)
            except Exception as failure:  # it must not take the place of the program's error
                print(f"gradguard: internal error while explaining a failed backward: {failure!r}", file=sys.stderr)
            raise
        finally:
            for hook in hooks:
                hook.remove()
            consumers.clear()
            self._recorder.cuts.after_backward()


class _Backward:
    def __init__(self, recorder: Recorder, stack: Stack, retains: bool) -> None:
        self._recorder, self._stack, self._retains = recorder, stack, retains
        self._first_later_node = graph.next_node_number()
        self._running: Node = None
        self._first_to_free = False

    def enter(self, node: Node, consumers: dict[Node, Node], _gradients: object) -> None:
        self._running = node
        if not self._retains:
            self._first_to_free = graph.FREED_BY not in node.metadata
            node.metadata.setdefault(graph.FREED_BY, (self._stack, self._first_later_node))
        if self._recorder.silent:
            with unobserved():
                self._recorder.silent.compare(node, consumers, self._stack, self._retains)

    def explain(self, error: RuntimeError, consumers: dict[Node, Node]) -> None:
        if self._running is None:
            return
        if self._first_to_free:
            del self._running.metadata[graph.FREED_BY]
        if _passed_a_backward(error):
            return
        with unobserved():
            account = diagnose(str(error), self._running, consumers, self._stack, self._recorder.log)
        if account:
            self._recorder.reporter.add(account)

    def explain_refusal(self, error: RuntimeError, losses: Sequence[object]) -> None:
        """Of a loss that has no graph, which the engine refuses before any node runs."""
        if (match := _NO_GRAPH.match(str(error))) and not _passed_a_backward(error):
            with unobserved():
                self._recorder.reporter.add(self._recorder.cuts.account(losses[int(match[1])], self._stack))


def _root_node(root: object) -> Node:
    if isinstance(root, GradientEdge):
        return root.node
    return root.grad_fn if isinstance(root, Tensor) else None


def _passed_a_backward(error: RuntimeError) -> bool:
    """Whether it came out of a backward within this one, as reentrant `checkpoint` runs."""
    codes = [frame.f_code for frame, _ in walk_tb(error.__traceback__)]
    return codes.count(WatchedEngine.run_backward.__code__) > 1
