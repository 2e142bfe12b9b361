"""Numbers the graphs behind tensors, so that a rewritten program can be compared with the original.

Two tensors get the same number when gradients go from them through the same operations, by the same
paths, to the same leaves. Copies count for nothing, and a write counts as its out-of-place form.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

from gradguard.autograd.tensors import Argument, Node, Operand, Tensor, Write
from gradguard.interpreter.conditions import Cond

if TYPE_CHECKING:
    from gradguard.autograd.tape import Position

Flow = frozenset[int]  # the graphs that it may have
# A copy changes the layout, and with it whether these return a view, so they must count alike.
_COPIES = frozenset({"clone", "to", "contiguous", "reshape", "reshape_as", "flatten"})
_SAME = {"setitem": "masked_fill", "multiply": "mul", "subtract": "sub", "divide": "div", "true_divide": "div"}


class LeafWrite(NamedTuple):
    """A write that PyTorch refuses, since it would give a leaf a history."""

    write: Write
    node: Node
    had_gradient: bool
    takes_in_graph: bool  # what is written depends on other leaves


class Flows:
    def __init__(self, position: Position, identity: Callable[[Tensor], int]) -> None:
        self.position, self._identity = position, identity
        self.leaf_writes: list[LeafWrite] = []
        self._known: dict[Node, Flow] = {}
        self._unrecorded: dict[Node, list[LeafWrite]] = defaultdict(list)  # by the history that they would extend

    def of(self, operand: Operand) -> Flow:
        logic, path = self.position.logic, self.position.path
        tracked = ((logic.both(cond, tensor.base.needs), tensor) for cond, tensor in operand)
        return frozenset().union(*(self.behind(each, each.base.node, logic.both(cond, path)) for cond, each in tracked))

    def of_nodes(self, nodes: list[Node]) -> Flow:
        """The node that records a write only joins its operation to the earlier history."""
        return frozenset().union(*(self._of_node(node.edges[0].node if node.write else node) for node in nodes))

    def leaf_written(self, write: Write, node: Node) -> None:
        """The tape leaves a leaf a leaf. Here it is taken to be writable, which is what an out-of-place form gives."""
        base = write.tensor.base
        foreign = any(origin is not base for origin in _origins(node))
        self.leaf_writes.append(LeafWrite(write, node, bool(base.has_grad), foreign))
        if base.node is not None and all(edge.node is base.node for edge in node.edges):
            self._unrecorded[base.node].append(self.leaf_writes[-1])

    def behind(self, tensor: Tensor, node: Node | None, where: Cond, until: float = float("inf")) -> Flow:
        """The graph of a tensor whose base had this node, on these paths, before that time."""
        logic = self.position.logic
        found: set[int] = set()
        through: list[Flow] = []  # later writes into other parts of the same memory
        while node is not None and where:
            writes = [(each.write, each.node) for each in self._unrecorded.get(node, ()) if each.write.time < until]
            for write, inner in [*reversed(writes), *([(node.write, node.edges[0].node)] if node.write else [])]:
                if not logic.meets(happens := logic.both(write.cond, inner.when), where):
                    continue
                if views_between(whole(write.tensor), tensor) is not None:
                    found |= self._of_node(inner)
                    where = logic.without(where, happens)
                elif not are_other_pieces(write.tensor, tensor):
                    through.append(self._of_node(inner))
            if node.write is None:
                found |= self._of_node(node) if where else frozenset()
                break
            earlier = next((edge for edge in node.edges[1:] if edge.node.operation != "checkpoint"), None)
            node, where = (earlier.node, logic.both(where, earlier.cond)) if earlier else (None, where)
        return frozenset({hash((frozenset(found), tuple(through)))} if through else found)

    def _of_node(self, node: Node) -> Flow:
        """Worked out when it is first read, which is on the paths where it was made."""
        if node not in self._known:
            logic, path = self.position.logic, self.position.path
            by_argument: dict[Argument, Flow] = defaultdict(frozenset)
            for edge in node.edges:
                where = logic.both(edge.cond, path) or edge.cond
                by_argument[edge.argument] |= self.behind(edge.tensor, edge.node, where, node.time)
            name = node.operation.strip("_").lower()
            if node.owner is not None:
                self._known[node] = frozenset({1 + self._identity(node.owner)})
            elif name in _COPIES:
                self._known[node] = frozenset().union(*by_argument.values())
            else:
                operation = crc32(_SAME.get(name, name).encode())
                self._known[node] = frozenset({hash((operation, frozenset(by_argument.values())))})
        return self._known[node]


def _origins(root: Node) -> Iterator[Tensor | None]:
    """The leaves of a graph; None for an entry point's argument."""
    seen, pending = {root}, [root]
    while pending:
        node = pending.pop()
        if not node.edges:
            yield node.owner
        pending += (fresh := {edge.node for edge in node.edges} - seen)
        seen |= fresh


def whole(tensor: Tensor) -> Tensor:
    """The earliest alias that covers the same elements."""
    while tensor.parent is not None and tensor.relation != "view":
        tensor = tensor.parent
    return tensor


def _piece(tensor: Tensor) -> Tensor | None:
    """The output of `chunk`, `split` or `unbind` that it lies in."""
    restriction = tensor.restriction
    return restriction.of if restriction and restriction.sort == "multi-view" else None


def are_other_pieces(first: Tensor, second: Tensor) -> bool:
    a, b = _piece(first), _piece(second)
    return bool(a and b and a is not b and a.parent is b.parent and a.site.node is b.site.node)


def views_between(ancestor: Tensor, tensor: Tensor | None) -> int | None:
    steps = 0
    while tensor is not None and tensor is not ancestor:
        steps, tensor = steps + (tensor.relation == "view"), tensor.parent
    return None if tensor is None else steps
