"""torch.nn.utils.rnn. Packing and padding both copy, and neither keeps the tensor that it was given."""

from typing import NamedTuple

import torch
from torch import Tensor


class PackedSequence(NamedTuple):
    data: Tensor
    batch_sizes: Tensor | None = None
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def with_data(self, data: Tensor) -> "PackedSequence":
        return PackedSequence(data, self.batch_sizes, self.sorted_indices, self.unsorted_indices)

    def to(self, *args, **kwargs) -> "PackedSequence":
        return self.with_data(self.data.to(*args, **kwargs))

    def cuda(self, *args, **kwargs) -> "PackedSequence":
        return self.with_data(self.data.cuda())

    def cpu(self) -> "PackedSequence":
        return self.with_data(self.data.cpu())

    def float(self) -> "PackedSequence":
        return self.with_data(self.data.float())


def _integers() -> Tensor:
    return torch.zeros(1, dtype=torch.long)


def _selected(tensor: Tensor) -> Tensor:
    """A copy that a backward can go through only once."""
    return torch.index_select(tensor, 0, _integers())


def pack_padded_sequence(input, lengths, batch_first=False, enforce_sorted=True) -> PackedSequence:
    if enforce_sorted:
        return PackedSequence(_selected(input), _integers())
    return PackedSequence(_selected(input), _integers(), _integers(), _integers())


def pad_packed_sequence(sequence, batch_first=False, padding_value=0.0, total_length=None) -> tuple[Tensor, Tensor]:
    return _selected(sequence[0]), _integers()


def pad_sequence(sequences, batch_first=False, padding_value=0.0, padding_side="right") -> Tensor:
    return _selected(torch.stack(sequences))


def pack_sequence(sequences, enforce_sorted=True) -> PackedSequence:
    return pack_padded_sequence(pad_sequence(sequences), None, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences) -> list[Tensor]:
    return [_selected(row) for row in pad_packed_sequence(packed_sequences)[0]]


def run_recurrent(forward, packed: PackedSequence, hx, on_cuda):
    """An RNN's call on a packed sequence, given its `forward` for plain tensors."""
    if hx is not None and packed.sorted_indices is not None:
        hx = (_selected(hx[0]), _selected(hx[1])) if isinstance(hx, (tuple, list)) else _selected(hx)
    output, state = forward(packed.data, hx)
    # Only cuDNN saves the packed output.
    return packed.with_data(output if on_cuda else output.clone()), state
