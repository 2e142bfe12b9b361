"""Our own samples for the layers of `torch.nn`. Where there are some, they replace those of `module_db`."""

from __future__ import annotations

from typing import Any

from torch import nn

from .calls import Call, Sample, call
from .functional_samples import ALIGNED, CLASSIFIED, PAIRS, RESIZINGS
from .operation_samples import UNARY
from .tensors import BATCH, IMAGE, MATRIX, SIGNALS, VECTOR, index, real


def _each(constructor: Call, *calls: Call) -> list[Sample]:
    return [Sample(it, constructor) for it in calls]


_SEQUENCE = real(3, 3, 4)
_TRIPLE = call(_SEQUENCE, _SEQUENCE, _SEQUENCE)
_BLOCK: dict[str, Any] = {"d_model": 4, "nhead": 2, "dim_feedforward": 8}
_BLOCKS = [_BLOCK, _BLOCK | {"batch_first": True}, _BLOCK | {"norm_first": True}]
_STACKS = [(call(4, 5), real(1, 3, 5)), (call(4, 5, num_layers=2), real(2, 3, 5))]
_STACKS.append((call(4, 5, bidirectional=True), real(2, 3, 5)))

SAMPLES: dict[str, list[Sample]] = {
    "Identity ReLU ReLU6 ELU CELU SELU LeakyReLU RReLU PReLU Hardtanh Hardswish Hardsigmoid": _each(call(), *UNARY),
    "SiLU Mish GELU GLU Sigmoid Tanh Dropout AlphaDropout": _each(call(), *UNARY),
    "Threshold": _each(call(0.5, 0.0), *UNARY),
    "Softmax LogSoftmax Softmin": _each(call(1), call(MATRIX), call(BATCH)),
    "FeatureAlphaDropout Flatten": _each(call(), call(IMAGE)),
    "Unflatten": _each(call(1, (2, 2)), call(IMAGE)),
    "Linear": _each(call(4, 5), call(VECTOR), call(MATRIX), call(BATCH)),
    "LazyLinear": _each(call(5), call(VECTOR), call(MATRIX), call(BATCH)),
    "Bilinear": _each(call(4, 4, 5), *PAIRS),
    "Embedding": _each(call(3, 4), call(index(5)), call(index(2, 5))),
    "EmbeddingBag": [
        sample
        for mode in ("sum", "mean", "max")
        for sample in _each(
            call(3, 4, mode=mode), call(index(2, 5)), call(index(5), index(2)), call(index(5), index(2), real(5))
        )
    ],
    "LayerNorm RMSNorm": _each(call(4), call(MATRIX), call(BATCH)),
    "GroupNorm": _each(call(2, 4), call(SIGNALS[1]), call(IMAGE)),
    "SyncBatchNorm CrossMapLRN2d": _each(call(4), call(IMAGE)),
    "PixelShuffle PixelUnshuffle ChannelShuffle Unfold": _each(call(2), call(IMAGE)),
    "FractionalMaxPool2d": _each(call(2, 3), call(IMAGE)),
    "FractionalMaxPool3d": _each(call(2, 3), call(SIGNALS[3])),
    "Fold": _each(call((3, 3), 2), call(real(2, 8, 4))),
    "Upsample": [Sample(call(signal), call(**options)) for signal, options in RESIZINGS],
    "UpsamplingNearest2d UpsamplingBilinear2d": _each(call(scale_factor=2), call(IMAGE)),
    "CosineSimilarity PairwiseDistance": _each(call(), *PAIRS),
    "RNN GRU": [it for stack, state in _STACKS for it in _each(stack, call(_SEQUENCE), call(_SEQUENCE, state))],
    "LSTM": [it for stack, state in _STACKS for it in _each(stack, call(_SEQUENCE), call(_SEQUENCE, (state, state)))],
    "RNNCell GRUCell": _each(call(4, 5), call(MATRIX, real(3, 5))),
    "LSTMCell": _each(call(4, 5), call(MATRIX), call(MATRIX, (real(3, 5), real(3, 5)))),
    "MultiheadAttention": _each(call(4, 2), _TRIPLE) + _each(call(4, 2, batch_first=True), _TRIPLE),
    "TransformerEncoderLayer": _each(call(**_BLOCK), call(_SEQUENCE)),
    "TransformerDecoderLayer": _each(call(**_BLOCK), call(_SEQUENCE, _SEQUENCE)),
    "TransformerEncoder": [Sample(call(_SEQUENCE), call(nn.TransformerEncoderLayer(**it), 2)) for it in _BLOCKS],
    "TransformerDecoder": [
        Sample(call(_SEQUENCE, _SEQUENCE), call(nn.TransformerDecoderLayer(**it), 2)) for it in _BLOCKS
    ],
    "Transformer": _each(call(num_encoder_layers=1, num_decoder_layers=1, **_BLOCK), call(_SEQUENCE, _SEQUENCE)),
    "MSELoss L1Loss SmoothL1Loss HuberLoss KLDivLoss SoftMarginLoss PoissonNLLLoss": _each(call(), *PAIRS),
    "BCELoss": _each(call(), *PAIRS) + _each(call(VECTOR), *PAIRS),
    "BCEWithLogitsLoss": [
        Sample(PAIRS[0], call(weight, pos_weight=it)) for weight in (None, VECTOR) for it in (None, VECTOR)
    ],
    "NLLLoss NLLLoss2d": _each(call(), *CLASSIFIED) + _each(call(VECTOR), *CLASSIFIED),
    "CrossEntropyLoss": _each(call(), *CLASSIFIED, PAIRS[0]) + _each(call(VECTOR), *CLASSIFIED),
    "LinearCrossEntropyLoss": _each(call(4, 3), CLASSIFIED[0]),
    "CTCLoss": _each(call(), ALIGNED) + _each(call(zero_infinity=True), ALIGNED),
    "TripletMarginLoss TripletMarginWithDistanceLoss": _each(call(), call(MATRIX, MATRIX, MATRIX)),
    "AdaptiveLogSoftmaxWithLoss": _each(call(4, 3, [2], div_value=2.0), CLASSIFIED[0]),
}

for _rank, _signal in SIGNALS.items():
    _given = call(_signal)
    SAMPLES |= {
        f"Conv{_rank}d ConvTranspose{_rank}d": _each(call(4, 4, 3, padding=1), _given),
        f"LazyConv{_rank}d LazyConvTranspose{_rank}d": _each(call(4, 3, padding=1), _given),
        f"BatchNorm{_rank}d InstanceNorm{_rank}d": _each(call(4), _given),
        f"LazyBatchNorm{_rank}d LazyInstanceNorm{_rank}d Dropout{_rank}d": _each(call(), _given),
        f"AvgPool{_rank}d MaxPool{_rank}d": _each(call(2), _given),
        f"AdaptiveAvgPool{_rank}d AdaptiveMaxPool{_rank}d": _each(call(1), _given) + _each(call(2), _given),
        f"MaxUnpool{_rank}d": _each(call(2), call(_signal, index(*_signal.shape))),
    }
