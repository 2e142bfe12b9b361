"""Tensors, the memory that they share, and the graph over them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Literal, NamedTuple

from gradguard.autograd.cases import UNSEEN, Cases
from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.frames import Site
from gradguard.interpreter.gaps import Gap

if TYPE_CHECKING:
    from gradguard.autograd.backward import Walk
    from gradguard.autograd.lineage import Lineage, Link

Relation = Literal["view", "same", "detach", "data", "numpy", "argument", "result", "parameter", "buffer"]
ViewSort = Literal["multi-view", "no-grad", "custom-function", "backward-hook"]
Uncounted = Literal["data", "numpy", "fused", "checkpoint", "hooks"]
WriteForm = Literal["augmented", "item", "method", "function", "flag", "out", "step", "load", "library"]
# How the arguments of an operation stand in the code. "inside": a container called it.
CallForm = Literal["function", "method", "reflected", "inside"]
# Which argument of the call gave a tensor: a position, a keyword, or none.
Argument = int | str | None


class Layout(Enum):
    DENSE = auto()
    SLICED = auto()  # in order, with gaps
    TRANSPOSED = auto()  # the last two dimensions are swapped
    PERMUTED = auto()
    CHANNELS_LAST = auto()


class Restriction(NamedTuple):
    """Why PyTorch will not let a view be written."""

    sort: ViewSort
    site: Site
    of: Tensor  # whose need for grad makes the write an error


class Expansion(NamedTuple):
    """What made a view's elements share memory."""

    site: Site
    shown: bool = True  # False where the tensor may have had these sizes already


class Exposure(NamedTuple):
    """A gap touched a tensor."""

    gap: Gap
    tensor: Tensor
    node: Node | None  # its history then
    cond: Cond
    time: int
    grad_enabled: Cond


class Memory:
    __slots__ = ("exposures", "imagined", "mirror", "saves", "writes")

    def __init__(self) -> None:
        self.writes: list[Write] = []
        self.imagined: tuple[Write, ...] = ()  # a hover asks what a write there would do
        self.saves: list[Saved] = []
        self.exposures: tuple[Exposure, ...] = ()
        self.mirror: Operand = []  # tensors that `.data =` has laid over the same elements


class Tensor:
    """A view has no graph of its own: `node`, `needs`, `leaf` and `lineage` are read from its base."""

    __slots__ = (
        "base",
        "born",
        "counter",
        "device",
        "dtype",
        "expanded",
        "family",
        "grad",
        "has_grad",
        "inference",
        "layout",
        "leaf",
        "lineage",
        "memory",
        "needs",
        "node",
        "operation",
        "parent",
        "rank",
        "relation",
        "restriction",
        "site",
        "sizes",
        "uncounted",
    )

    def __init__(self, site: Site, born: int, operation: str, parent: Tensor | None = None) -> None:
        self.site, self.born, self.operation, self.parent = site, born, operation, parent
        self.node: Node | None = None
        self.needs = self.leaf = self.has_grad = FALSE  # `leaf`: it is a leaf that needs grad
        self.grad: Tensor | None = None
        self.lineage: Lineage | None = None  # None: not known, or not kept
        self.base: Tensor
        self.memory: Memory
        self.counter: object  # tensors with the same one share a version
        self.relation: Relation
        self.restriction: Restriction | None
        self.expanded: Expansion | None
        self.inference: Cond
        self.uncounted: Uncounted | None
        self.family: str | None
        self.rank: int | None
        self.layout: Layout
        self.dtype: Cases
        self.device: Cases
        self.sizes: tuple[int | None, ...] | None = None  # where the code spells some out
        if parent is None:
            self.base, self.relation, self.layout = self, "result", Layout.DENSE
            self.memory = self.counter = Memory()
            self.restriction = self.expanded = self.uncounted = self.family = self.rank = None
            self.inference = FALSE
            self.dtype = self.device = UNSEEN
        else:
            self.base, self.relation, self.layout = parent.base, "view", parent.layout
            self.memory, self.counter, self.uncounted = parent.memory, parent.counter, parent.uncounted
            self.restriction, self.expanded, self.inference = parent.restriction, parent.expanded, parent.inference
            self.family, self.rank, self.dtype, self.device = parent.family, parent.rank, parent.dtype, parent.device

    def origin(self) -> Tensor:
        """The tensor that its memory was made for."""
        tensor = self
        while tensor.parent is not None:
            tensor = tensor.parent
        return tensor


# The tensors that an argument may be, each with the condition under which it is.
Operand = list[tuple[Cond, Tensor]]


class Edge(NamedTuple):
    cond: Cond
    node: Node
    tensor: Tensor
    argument: Argument


class Guess(NamedTuple):
    """A call that could not be followed, and is taken to pass gradients on."""

    kind: Literal["network", "call", "may"]
    name: str
    package: str = ""  # that it comes from, if that is not installed


_NO_OPERANDS: Mapping[str, Operand] = {}


class Node:
    __slots__ = (
        "builder",
        "called_as",
        "composite",
        "edges",
        "freed",
        "guess",
        "holds",
        "hooks",
        "is_linear",
        "operands",
        "operation",
        "owner",
        "row",
        "saved",
        "shares",
        "site",
        "time",
        "when",
        "write",
    )

    def __init__(self, site: Site, time: int, operation: str, when: Cond, edges: list[Edge]) -> None:
        self.site, self.time, self.operation, self.when, self.edges = site, time, operation, when, edges
        self.saved: list[Saved] = []
        self.holds = FALSE  # it has buffers that a backward frees
        self.freed: list[tuple[Cond, Backward]] = []
        self.owner: Tensor | None = None  # the leaf whose gradient it accumulates
        self.builder: Site | None = None  # what built its layer; of a leaf, what asked for its gradient
        self.composite = False  # PyTorch makes several nodes of it, and `inputs=` may leave some out
        self.called_as: CallForm = "function"
        self.guess: Guess | None = None
        self.write: Write | None = None  # the in-place operation that it records
        self.row = ""  # its name in the table
        self.operands: Mapping[str, Operand] = _NO_OPERANDS  # by slot
        # The user's code that runs with it, and whether before its saves are checked.
        self.hooks: tuple[tuple[bool, Callable[[Walk, Cond], None]], ...] = ()
        # Of a node in a gradient's graph:
        self.shares: Node | None = None  # the forward node whose buffers it needs, and frees
        self.is_linear = False


@dataclass(slots=True, eq=False)
class Saved:
    tensor: Tensor
    node: Node
    cond: Cond
    time: int
    what: str
    argument: Argument = None
    sure: bool = True
    # Inside a checkpoint nothing is kept: an intermediate is made again, and a weight is read again.
    recomputed_after: int | None = None
    unchecked: Uncounted | None = None  # why its version is not compared
    device: str | None = None  # the only kind of device on which it is saved


@dataclass(slots=True, eq=False)
class Action:
    """The call or statement that writes."""

    site: Site
    form: WriteForm
    operation: str
    argument: Argument = None  # which one is written
    target: object = None  # the expression that is written, where the statement has several
    flag: Site | None = None
    builder: Site | None = None
    in_container: bool = False
    uncounted: Uncounted | None = None
    unrecorded: bool = False  # done as under no_grad
    refuses_overlap: bool = False
    overlap_needs_backward: bool = False


@dataclass(slots=True, eq=False)
class Write:
    action: Action
    tensor: Tensor
    cond: Cond
    time: int
    grad_enabled: Cond = TRUE


@dataclass(slots=True, eq=False)
class Backward:
    site: Site | None  # None where an entry point assumes it
    time: int
    retains: Cond
    roots: tuple[tuple[Tensor, Node | None], ...] = ()  # each loss, with its history then
    delivered: dict[Tensor, Cond] = field(default_factory=dict)  # the leaves whose `.grad` it adds to
    # Of a call in the checked code, where lineages are kept.
    losses: tuple[Link, ...] = ()
    tracked: Cond = TRUE  # the losses have a graph
    is_seeded: bool = False  # it was handed a gradient, so its root need not be a loss
    accumulates: bool = True

    @property
    def has_graph(self) -> bool:
        return any(node for _, node in self.roots)


@dataclass(slots=True, eq=False)
class Hazard:
    rule: str
    cond: Cond
    time: int
    tensor: Tensor | None = None
    write: Write | None = None
    saved: Saved | None = None
    node: Node | None = None
    backward: Backward | None = None
    freed_by: Backward | None = None
    route: tuple[tuple[Node | None, Edge], ...] = ()  # from the loss to `node`; the loss itself has no node before it
    detail: str | None = None
    cause: Site | None = None
    use: Site | None = None
    doubt: str | None = None  # a "may" that it rests on
