"""The other ways that a launch could have gone, as plain data."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gradguard.interpreter.choices import options_of
from gradguard.interpreter.frames import Fork
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class
from gradguard.interpreter.outline import nested_statements, root_name
from gradguard.interpreter.unknowns import label_of
from gradguard.interpreter.values import Lazy
from gradguard.libraries.invocation import Alternative, Invocation, invocation_of
from gradguard.libraries.pytorch.modules import MODULE, is_module
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.tensors import tensors_in
from gradguard.source.text import Place
from gradguard.stories.peeking import free_names, peek
from gradguard.stories.spots import place_of, users_site

ANY_VALUE = "<N>"  # on a command line, a value that is not known


@dataclass(frozen=True)
class Turn:
    """A test or a lookup that options decided."""

    place: Place
    alternatives: tuple[Alternative, ...]  # that could make it go another way; none where a file gave the option
    skipped_lines: tuple[tuple[int, int], ...]
    skipped_names: frozenset[str]  # that only the skipped code speaks of
    constants: frozenset[str]  # that the options were compared with
    shapes_graph: bool  # either way of it handles a graph or builds a layer, before a backward
    is_aside: bool  # it comes before any graph is built or after the last backward, and skips no backward
    left_early: bool  # the way that it went returns or the like, and so skipped more
    would_leave: bool  # the other way does
    raised: bool  # the way that it went raises: the script refuses the option's value

    def skips(self, path: Path, line: int) -> bool:
        return path == self.place.path and any(first <= line <= last for first, last in self.skipped_lines)


def turns_of(m: Machine) -> tuple[Turn, ...]:
    invocation, offered = invocation_of(m), defaultdict(list)
    for alternative in invocation.alternatives:
        if alternative.file is None:
            offered[alternative.option].append(alternative)
    found: dict[tuple[ast.AST, frozenset[str]], Turn] = {}
    last_backward = max((event.site.time for event in tape_of(m).backwards if event.site), default=m.steps)
    first_save = min((saved.node.site.time for saved in tape_of(m).saves[:1]), default=0)
    ways: dict[ast.AST, set[object]] = defaultdict(set)  # a test that went both ways leaves nothing to try
    for fork in m.forks:
        ways[fork.site.node].add(fork.skipped)
    for tested, _ in m.tests:
        ways[tested.node].update((True, False))
    for fork in m.forks:
        key = fork.site.node, fork.options
        skipped = [node for node in fork.skipped if hasattr(node, "lineno")]
        if key in found or len(ways[fork.site.node]) > 1 or (site := users_site(fork.site)) is None:
            continue
        outline, constants = fork.site.frame.module.outline, _constants(fork)
        alternatives = [
            alternative
            for option in sorted(fork.options)
            for alternative in offered[option] or _spelt(invocation, option, fork, constants)
        ]
        names = frozenset(name for node in fork.skipped for name in outline.vocabulary(node).names)
        run = (node for node in fork.taken if not isinstance(node, ast.If))
        shared = frozenset(name for node in run for name in outline.vocabulary(node).names)
        found[key] = Turn(
            place_of(site),
            tuple(alternatives),
            tuple((node.lineno, node.end_lineno) for node in skipped if site is fork.site),  # type: ignore[attr-defined]
            names - shared,
            frozenset(constants),
            bool(alternatives) and fork.site.time <= last_backward and _shapes_graph(m, fork),
            not first_save <= fork.site.time <= last_backward and names.isdisjoint(("backward", "grad", "step")),
            any(map(_leaves, fork.taken)),
            any(map(_leaves, fork.skipped)),
            any(isinstance(node, ast.Raise) for node in fork.taken),
        )
    return tuple(found.values())


def _leaves(node: ast.AST) -> bool:
    is_exit = isinstance(node, ast.Expr) and label_of(node.value) in ("exit", "quit")
    return is_exit or isinstance(node, (ast.Return, ast.Raise, ast.Break, ast.Continue))


def _shapes_graph(m: Machine, fork: Fork) -> bool:
    if not fork.skipped and not fork.taken:
        return any(_is_part_of_model(m, fork, node) for node in free_names(fork.site.node))
    return any(
        _is_part_of_model(m, fork, node)
        for code in (*fork.skipped, *(code for code in fork.taken if not _is_for_effect(code)))
        for part in (nested_statements(code) if isinstance(code, ast.stmt) else [code])
        if not isinstance(part, ast.If) and not _only_reads(fork, part)
        for node in free_names(part)
    )


def _is_for_effect(code: ast.AST) -> bool:
    """Leaving out a call of a function, such as clipping, breaks nothing. A method may have cut a graph."""
    return isinstance(code, ast.Expr) and root_name(code.value) in ("torch", "nn")


def _only_reads(fork: Fork, code: ast.AST) -> bool:
    """It logs a number, or saves or loads a checkpoint."""
    calls = fork.site.frame.module.outline.vocabulary(code).calls
    return not hasattr(code, "body") and not calls.isdisjoint(("item", "print", "state_dict", "load_state_dict"))


def _is_part_of_model(m: Machine, fork: Fork, node: ast.expr) -> bool:
    value = peek(fork.site.frame, node)
    if isinstance(value, Lazy) or value is None:  # an import, or a global that was not read
        return "nn" in (root_name(node), label_of(getattr(node, "value", node))) or _names_module_class(fork, node)
    return any(
        is_module(option)
        or (isinstance(option, Class) and MODULE in option.mro)
        or any(tensor.base.needs for _, tensor in tensors_in(m, option, 1))
        for _, option in options_of(value)
    )


def _names_module_class(fork: Fork, node: ast.expr) -> bool:
    definitions = (inner for _, inner in fork.site.frame.module.outline.binders.get(root_name(node), ()))
    return any(getattr(member, "name", "") == "forward" for it in definitions for member in getattr(it, "body", ()))


def _constants(fork: Fork) -> list[str]:
    comparisons = (node for node in ast.walk(fork.site.node) if isinstance(node, (ast.Compare, ast.MatchValue)))
    constants = (node.value for test in comparisons for node in ast.walk(test) if isinstance(node, ast.Constant))
    return list(dict.fromkeys(value for value in constants if isinstance(value, str)))


def _spelt(invocation: Invocation, option: str, fork: Fork, constants: list[str]) -> Iterator[Alternative]:
    """An option that takes any value is given those that the test names, or else one that is not known."""
    if spelling := invocation.spellings.get(option):
        yield from map(spelling.selecting, constants or fork.keys or [ANY_VALUE])
