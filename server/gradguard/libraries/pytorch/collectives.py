"""torch.distributed's collectives. None sends a gradient back, or saves a tensor.

Whether one moves the version of what it fills depends on the backend and on the reduction: Gloo's `all_gather` does,
and its `all_reduce` only for an average. So what is filled gets a gap, and what is only sent gets none.
"""

from __future__ import annotations

from gradguard.autograd.lineage import links_to
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.values import NONE, Args, Native, Value
from gradguard.libraries.pytorch.run import tape_of
from gradguard.libraries.pytorch.tensors import tensors_in
from gradguard.libraries.shelves import foreign

Slot = tuple[int, str]

# The argument that each one fills, and the one that it only sends.
SLOTS: dict[str, tuple[Slot, Slot | None]] = {
    "all_reduce": ((0, "tensor"), None),
    "reduce": ((0, "tensor"), None),
    "broadcast": ((0, "tensor"), None),
    "all_gather": ((0, "tensor_list"), (1, "tensor")),
    "gather": ((1, "gather_list"), (0, "tensor")),
    "scatter": ((0, "tensor"), (1, "scatter_list")),
    "all_to_all_single": ((0, "output"), (1, "input")),
}


def _collective(name: str) -> Native:
    def run(m: Machine, args: Args) -> Value:
        tape, (fills, sends) = tape_of(m), SLOTS[name]
        filled, sent = tensors_in(m, args.at(*fills)), tensors_in(m, args.at(*sends) if sends else NONE)
        if tape.digest:
            tape.digest.observe(filled + sent)
        if filled:
            tape.expose(m.gap("escape", f"`{name}` fills it with what other processes send"), filled)
            tape.blend(filled, name, links_to(sent, "sent"))
        return foreign()

    return Native(run)


COLLECTIVES = {name: _collective(name) for name in SLOTS}
