"""Numbers the values that tensors hold, so that a rewritten program can be compared with the original.

Two tensors get the same number when the same operations made them from the same sources, whether
in place or not, and whatever was cloned on the way. `flows.py` does the same for their graphs.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING
from zlib import crc32

from gradguard.autograd.flows import Flows, are_other_pieces, views_between, whole
from gradguard.autograd.lessons import BackwardPass, nodes_above
from gradguard.autograd.tensors import Memory, Node, Operand, Tensor, Write
from gradguard.interpreter.conditions import Cond
from gradguard.limits import LIMITS

if TYPE_CHECKING:
    from gradguard.autograd.tape import Position

Content = frozenset[int]  # the values that it may hold


class Digest:
    def __init__(self, position: Position) -> None:
        self.position = position
        self.observed: list[int] = []
        self.losses: list[tuple[int, frozenset[int]]] = []
        self.stepped: set[int] = set()
        self._initial: dict[Memory, Content] = {}
        self._history: dict[Memory, list[tuple[Cond, Tensor, Content]]] = defaultdict(list)
        self._leaves: dict[Memory, int] = {}
        self._sources: Counter[str] = Counter()
        self._accounted: dict[Memory, int] = {}  # how many of its writes the history holds
        self.flows = Flows(position, self.identity)
        self.passes: list[BackwardPass] = []
        self.graphs: list[int] = []  # of each loss
        self.graph_writes: list[Write] = []  # that are steps of a computation, and update no weight
        self._watched: list[Node] = []

    def of(self, operand: Operand) -> Content:
        path, logic = self.position.path, self.position.logic
        return frozenset().union(*(self._read(tensor, logic.both(cond, path)) for cond, tensor in operand))

    def computed(self, operation: str, operands: list[Operand], numbers: Iterable[object] = ()) -> Content:
        known = frozenset(number for number in numbers if type(number) in (int, float))
        contents = frozenset(self.of(operand) for operand in operands if operand)
        return frozenset({hash((crc32(operation.encode()), contents or self._new_source(operation), known))})

    def hold(self, tensor: Tensor, content: Content) -> None:
        self._initial[tensor.memory] = content

    def write(self, target: Operand, content: Content) -> None:
        for cond, tensor in target:
            self._history[tensor.memory].append((self.position.logic.both(cond, self.position.path), tensor, content))
            self._accounted[tensor.memory] = len(tensor.memory.writes)

    def recorded(self, write: Write, node: Node | None) -> None:
        """Called for every write on the tape, before it changes the graph."""
        base = write.tensor.base
        if node is not None and base.leaf:
            self.flows.leaf_written(write, node)
        elif node is not None and node.when and not (base.has_grad or getattr(base, "is_parameter", False)):
            self.graph_writes.append(write)

    def observe(self, operand: Operand) -> None:
        """The value leaves the tape: it is printed, returned or handed to unknown code."""
        self.observed.append(hash(self.of(operand)))

    def watch(self, operand: Operand) -> None:
        """Its own gradient is kept, or goes to a hook."""
        self._watched += _nodes(operand)

    def backward(
        self, roots: Operand, leaves: list[Tensor], restarted: list[Tensor], inputs: Operand | None, time: int
    ) -> None:
        """`inputs` are those of `autograd.grad`."""
        wanted = None if inputs is None else _nodes(inputs)
        self.passes.append(BackwardPass(self.position.here(), time, _nodes(roots), leaves, restarted, wanted))
        self.observe(roots)
        graph = self.flows.of(roots)
        # A copy changes no leaf's gradient, but the gradient at the copy lacks the uses of the original.
        inner = (node for node in [*(wanted or ()), *self._watched] if node.owner is None)
        ways = (self.flows.of_nodes([node, *nodes_above(node, _nodes(roots))]) for node in inner)
        self.graphs.append(hash((graph, frozenset(ways))))
        self.losses.append((self.observed[-1], frozenset(map(self.identity, leaves))))

    @property
    def leaves(self) -> int:
        return len(self._leaves)

    def identity(self, leaf: Tensor) -> int:
        """Leaves are numbered as they are made, so moving a forward does not renumber them."""
        return self._leaves.setdefault(leaf.memory, len(self._leaves))

    def _new_source(self, operation: str) -> int:
        """Counted for each operation, so that one more temporary does not renumber the rest."""
        self._sources[operation] += 1
        return hash((crc32(operation.encode()), self._sources[operation]))

    def _start(self, tensor: Tensor) -> Content:
        memory = tensor.memory
        if memory not in self._initial:
            number = (
                -2 - self._leaves[memory] if memory in self._leaves else self._new_source(tensor.origin().operation)
            )
            self._initial[memory] = frozenset({number})
        return self._initial[memory]

    def _account_for_writes(self, memory: Memory) -> None:
        """A write whose model gave no content changes the value all the same. No rewrite touches a step's."""
        known, self._accounted[memory] = self._accounted.get(memory, 0), len(memory.writes)
        for write in memory.writes[known:]:
            if write.action.form != "step" and write.tensor.origin().relation != "parameter":
                content = hash((crc32(write.action.operation.encode()), self._read(write.tensor, write.cond)))
                self._history[memory].append((write.cond, write.tensor, frozenset({content})))

    def _read(self, tensor: Tensor, where: Cond) -> Content:
        logic = self.position.logic
        if len(tensor.memory.writes) > self._accounted.get(tensor.memory, 0):
            self._account_for_writes(tensor.memory)
        found: set[int] = set()
        through: list[Content] = []  # later writes into other parts of the same memory
        for cond, written, content in reversed(self._history.get(tensor.memory, ())):
            if not logic.both(cond, where):
                continue
            steps = views_between(whole(written), tensor)
            if steps is None:
                through += [] if are_other_pieces(written, tensor) else [content]
                continue
            found.update(_viewed(content, steps))
            if not (where := logic.without(where, cond)):
                break
        if where:
            found.update(_viewed(self._start(tensor), views_between(tensor.origin(), tensor) or 0))
        if through or len(found) > LIMITS.digest_values:
            return frozenset({hash((frozenset(found), tuple(through)))})
        return frozenset(found)


def _nodes(operand: Operand) -> list[Node]:
    return [tensor.base.node for _, tensor in operand if tensor.base.node and tensor.base.needs]


def _viewed(content: Content, steps: int) -> Content:
    for _ in range(steps):
        content = viewed(content)
    return content


def viewed(content: Content) -> Content:
    """The content of a view, or of a copy that might as well have been one."""
    return frozenset(hash((value, 1)) for value in content)
