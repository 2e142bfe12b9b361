"""Numbers the values that tensors hold, so that a rewritten program can be compared with the original.

Two tensors get the same number when the same operations made them from the same sources, whether
in place or not, and whatever was cloned on the way.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING
from zlib import crc32

from gradguard.autograd.tensors import Memory, Operand, Tensor
from gradguard.interpreter.conditions import Cond

if TYPE_CHECKING:
    from gradguard.autograd.tape import Position

Content = frozenset[int]  # the values that it may hold
MAX_CONTENT = 32


class Digest:
    def __init__(self, position: Position) -> None:
        self.position = position
        self.observed: list[int] = []
        self.losses: list[tuple[int, frozenset[int]]] = []
        self.stepped: set[int] = set()
        self._initial: dict[Memory, Content] = {}
        self._history: dict[Memory, list[tuple[Cond, Tensor, Content]]] = defaultdict(list)
        self._leaves: dict[Memory, int] = {}
        self._sources = 0

    def of(self, operand: Operand) -> Content:
        path, logic = self.position.path, self.position.logic
        return frozenset().union(*(self._read(tensor, logic.both(cond, path)) for cond, tensor in operand))

    def computed(self, operation: str, operands: list[Operand], numbers: Iterable[object] = ()) -> Content:
        known = frozenset(number for number in numbers if type(number) in (int, float))
        contents = frozenset(self.of(operand) for operand in operands if operand)
        return frozenset({hash((crc32(operation.encode()), contents or self._new_source(), known))})

    def hold(self, tensor: Tensor, content: Content) -> None:
        self._initial[tensor.memory] = content

    def write(self, target: Operand, content: Content) -> None:
        for cond, tensor in target:
            self._history[tensor.memory].append((self.position.logic.both(cond, self.position.path), tensor, content))

    def observe(self, operand: Operand) -> None:
        """The value leaves the tape: it is printed, returned or handed to unknown code."""
        self.observed.append(hash(self.of(operand)))

    def backward(self, roots: Operand, leaves: list[Tensor]) -> None:
        self.observe(roots)
        self.losses.append((self.observed[-1], frozenset(map(self.identity, leaves))))

    def identity(self, leaf: Tensor) -> int:
        """Leaves are numbered as they are made, so moving a forward does not renumber them."""
        return self._leaves.setdefault(leaf.memory, len(self._leaves))

    def _new_source(self) -> int:
        self._sources += 1
        return self._sources

    def _start(self, memory: Memory) -> Content:
        if memory not in self._initial:
            self._initial[memory] = frozenset(
                {-2 - self._leaves[memory] if memory in self._leaves else self._new_source()}
            )
        return self._initial[memory]

    def _read(self, tensor: Tensor, where: Cond) -> Content:
        logic = self.position.logic
        found: set[int] = set()
        through: list[Content] = []  # later writes into other parts of the same memory
        for cond, written, content in reversed(self._history.get(tensor.memory, ())):
            if not logic.both(cond, where):
                continue
            steps = _views_between(_whole(written), tensor)
            if steps is None:
                through += [] if _are_other_pieces(written, tensor) else [content]
                continue
            found.update(_viewed(content, steps))
            if not (where := logic.without(where, cond)):
                break
        if where:
            found.update(_viewed(self._start(tensor.memory), _views_between(tensor.origin(), tensor) or 0))
        if through or len(found) > MAX_CONTENT:
            return frozenset({hash((frozenset(found), tuple(through)))})
        return frozenset(found)


def _whole(tensor: Tensor) -> Tensor:
    """The earliest alias that covers the same elements."""
    while tensor.parent is not None and tensor.relation != "view":
        tensor = tensor.parent
    return tensor


def _piece(tensor: Tensor) -> Tensor | None:
    """The output of `chunk`, `split` or `unbind` that it lies in."""
    restriction = tensor.restriction
    return restriction.of if restriction and restriction.sort == "multi-view" else None


def _are_other_pieces(first: Tensor, second: Tensor) -> bool:
    a, b = _piece(first), _piece(second)
    return bool(a and b and a is not b and a.parent is b.parent and a.site.node is b.site.node)


def _views_between(ancestor: Tensor, tensor: Tensor | None) -> int | None:
    steps = 0
    while tensor is not None and tensor is not ancestor:
        steps, tensor = steps + (tensor.relation == "view"), tensor.parent
    return None if tensor is None else steps


def _viewed(content: Content, steps: int) -> Content:
    for _ in range(steps):
        content = viewed(content)
    return content


def viewed(content: Content) -> Content:
    """The content of a view, or of a copy that might as well have been one."""
    return frozenset(hash((value, 1)) for value in content)
