"""What the models of PyTorch keep for one run."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from gradguard.autograd.cases import UNSEEN, Cases, always
from gradguard.autograd.lineage import Lineage
from gradguard.autograd.tape import Tape
from gradguard.autograd.tensors import Tensor
from gradguard.interpreter.conditions import Cond, VariableKind
from gradguard.interpreter.frames import Site
from gradguard.interpreter.gaps import Gap
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.objects import Class
from gradguard.interpreter.values import Value

if TYPE_CHECKING:
    from gradguard.interpreter.unknowns import Unknown

FLOAT32, CPU = always("float32"), always("cpu")


class Region(NamedTuple):
    """Autocast, for one kind of device."""

    enabled: Cond
    lower: Cases


@dataclass
class TorchRun:
    tape: Tape
    version: tuple[int, int] | None
    flags_vary: bool = True  # an entry point tries each flag both ways
    inputs_need_grad: bool = True
    is_cautious: bool = False  # what is not known may need grad
    trains: bool = False  # the entry point reaches a backward of its own
    plain_inputs: frozenset[str] = frozenset()  # arguments that callers in view only give plain data
    activations: set[str] = field(default_factory=set)  # arguments whose use shows floats, whatever their names say
    assumed_inputs: dict[str, Cond] = field(default_factory=dict)  # when each argument needs grad
    autocast: dict[str, Region] = field(default_factory=dict)
    modules_built: int = 0
    called: dict[Class, bool] = field(default_factory=dict)  # modules that ran, and whether ever with grad on
    containers: list[Site] = field(default_factory=list)  # the Sequentials being run
    networks: list[Unknown] = field(default_factory=list)
    optimizers: list[Unknown] = field(default_factory=list)  # those that were not seen being built
    lost_writes: list[tuple[Site, Unknown]] = field(default_factory=list)
    lost_without_grad: list[Site] = field(default_factory=list)  # of those
    argument_calls: dict[object, str] = field(default_factory=dict)  # which unknown argument each node calls
    handed_out: dict[ast.AST, Gap] = field(default_factory=dict)  # functions that unknown code may call
    rnn_uses: dict[Value, Site] = field(default_factory=dict)
    sizes: dict[object, Unknown] = field(default_factory=dict)
    answers: dict[str, Cond] = field(default_factory=dict)  # to questions that the whole run shares
    device: str | None = None  # the `device` setting
    is_script: bool = False
    gpu_guessed: bool = False  # the code asked whether there is a GPU, and was told yes
    default_dtype: Cases = FLOAT32
    default_device: Cases = CPU
    parametrized: dict[Value, Value] | None = None  # the weights that `parametrize.cached()` holds
    processes: int | None = 1  # in the distributed group; None if the code does not show it
    taken_out: dict[Value, Lineage] = field(default_factory=dict)  # numbers and arrays that were tensors

    def place(self, device: str | None, is_script: bool) -> None:
        self.device, self.is_script, self.tape.keeps_lineage = device, is_script, is_script

    def note_lost_write(self, site: Site, target: Unknown) -> None:
        self.lost_writes.append((site, target))
        if not self.tape.grad_enabled:
            self.lost_without_grad.append(site)

    def as_state(self, tensor: Tensor) -> None:
        """With no script in view, a caller may have moved or cast a module's parameters and buffers."""
        if not self.is_script:
            tensor.device = UNSEEN
            tensor.dtype = UNSEEN if tensor.family == "float" else tensor.dtype


class _HasRun(Protocol):
    torch: TorchRun


def run_of(m: Machine) -> TorchRun:
    return cast(_HasRun, m.libraries).torch


def shared_answer(m: Machine, kind: VariableKind, question: str) -> Cond:
    """One answer for the whole run, which keeps conditions small."""
    answers = run_of(m).answers
    if question not in answers:
        answers[question] = m.undecided(kind, "" if kind == "branch" else question)
    return answers[question]


def tape_of(m: Machine) -> Tape:
    return cast(_HasRun, m.libraries).torch.tape
