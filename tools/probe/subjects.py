"""What is probed: an operation or a layer, and one run of it on fresh tensors."""

from __future__ import annotations

import copy
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from gradguard.libraries.facts import Feature
from gradguard.libraries.table import Signature
from torch import Tensor, nn

from .calls import Call, Sample, tensors_in

# One tensor of a call: its slot, and its place among the tensors in that slot.
Place = tuple[str, int]

# The first layer of a stack stands for the others.
_LATER_LAYER = re.compile(r"_l[1-9]|layers\.[1-9]")


@dataclass(frozen=True)
class Subject:
    target: Callable[..., Any]  # a function, or the class of a layer
    signature: Signature
    constructor: Signature | None = None

    def features(self, sample: Sample) -> dict[str, Feature]:
        features = sample.call.features(self.signature)
        if self.constructor is not None:
            features["self.training"] = repr(sample.training)
            features |= {f"self.{name}": it for name, it in sample.constructor.features(self.constructor).items()}
        return features

    def build(self, sample: Sample) -> nn.Module:
        settings = copy.deepcopy(sample.constructor)
        module: nn.Module = self.target(*settings.args, **settings.kwargs)
        if isinstance(module, nn.modules.lazy.LazyModuleMixin):
            module(*sample.call.args, **sample.call.kwargs)
        return module.train(sample.training).requires_grad_(False)

    def place(self, tensor: Tensor) -> Tensor:
        """An argument, on the device and in the dtype that are being probed."""
        return tensor

    def backward(self, run: Run, outputs: list[Tensor], retain_graph: bool) -> None:
        seeds = [torch.ones_like(output) for output in outputs]
        torch.autograd.grad(outputs, run.leaves, seeds, retain_graph=retain_graph, allow_unused=True)


class Run:
    """One call, in which only the tensors at `needing_grad` need grad."""

    def __init__(
        self,
        subject: Subject,
        sample: Sample,
        needing_grad: Sequence[Place] = (),
        layout: Callable[[Tensor], Tensor] = lambda tensor: tensor,
    ) -> None:
        torch.default_generator.manual_seed(0)
        self.subject = subject
        self.leaves: list[Tensor] = []
        call = self._fresh(sample.call, subject.signature, needing_grad, layout)
        self.arguments = places(call, subject.signature)
        self.state: dict[Place, Tensor] = {}
        function = subject.target
        if subject.constructor is not None:
            function = module = subject.build(sample)
            named = itertools.chain(module.named_parameters(), module.named_buffers())
            self.state = {(name, 0): tensor for name, tensor in named if not _LATER_LAYER.search(name)}
            self.leaves += [self.state[place].requires_grad_() for place in needing_grad if place in self.state]
        self.tensors = self.arguments | self.state
        self.rank = max((tensor.dim() for tensor in self.arguments.values()), default=None)
        before = {place: (tensor._version, tensor.grad_fn) for place, tensor in self.tensors.items()}
        self.returned = function(*call.args, **call.kwargs)
        if self.returned is NotImplemented:
            raise TypeError("unsupported operand")
        self.written = [place for place, tensor in self.tensors.items() if tensor._version != before[place][0]]
        self.unrecorded = [place for place in self.written if self.tensors[place].grad_fn is before[place][1]]

    def _fresh(
        self, call: Call, signature: Signature, needing_grad: Sequence[Place], layout: Callable[[Tensor], Tensor]
    ) -> Call:
        call = call.map(lambda tensor: self.subject.place(tensor.detach().clone(memory_format=torch.contiguous_format)))
        self.leaves += [it.requires_grad_() for place, it in places(call, signature).items() if place in needing_grad]
        # The second copy is no leaf, so it may be written.
        return call.map(lambda tensor: layout(tensor.clone()))

    @property
    def writes_an_argument(self) -> bool:
        return any(place in self.arguments for place in self.written)

    def outputs(self) -> list[Tensor]:
        """The tensors that this call put on the graph."""
        hidden = [self.tensors[place] for place in self.unrecorded]
        candidates = tensors_in(self.returned) or [self.tensors[place] for place in self.written]
        return [it for it in candidates if it.requires_grad and not any(it is other for other in hidden)]

    def backward(self, outputs: list[Tensor], retain_graph: bool = True) -> str:
        """The error that backward raises, or the empty string."""
        try:
            self.subject.backward(self, outputs, retain_graph)
        except RuntimeError as error:
            return str(error)
        return ""


def places(call: Call, signature: Signature) -> dict[Place, Tensor]:
    bound = call.bind(signature).items()
    return {(slot, index): tensor for slot, value in bound for index, tensor in enumerate(tensors_in(value))}
