"""Our own samples for `torch.nn.functional`, keyed like those for tensor operations."""

from __future__ import annotations

import torch

from .calls import Call, call
from .operation_samples import BINARY, UNARY
from .tensors import BATCH, IMAGE, MATRIX, SIGNALS, VECTOR, index, mask, real

_LINEAR_MODES = {1: ["linear"], 2: ["bilinear", "bicubic"], 3: ["trilinear"]}
RESIZINGS = [
    (signal, {"mode": mode, **amount})
    for rank, signal in SIGNALS.items()
    for mode in ["nearest", "nearest-exact", "area", *_LINEAR_MODES[rank]]
    for amount in ({"size": 3}, {"scale_factor": 2})
]
PAIRS = [call(MATRIX, MATRIX), call(BATCH, BATCH)]
CLASSIFIED = [call(MATRIX, index(3)), call(IMAGE, index(2, 6, 6))]
ALIGNED = call(real(6, 2, 4), index(2, 2) + 1, torch.tensor([6, 6]), torch.tensor([2, 2]))
_CHUNKED = getattr(torch.nn, "LinearCrossEntropyOptions", lambda: None)  # older releases are probed too
_HEADS = real(2, 2, 4, 8)

SAMPLES: dict[str, list[Call]] = {
    "F.relu F.relu6 F.elu F.celu F.selu F.leaky_relu F.rrelu F.hardtanh F.hardswish F.hardsigmoid F.silu": UNARY,
    "F.mish F.gelu F.softplus F.sigmoid F.tanh F.glu F.gumbel_softmax F.dropout F.alpha_dropout": UNARY,
    "F.threshold": [call(BATCH, 0.5, 0.0)],
    "F.prelu": [call(IMAGE, VECTOR), call(MATRIX, real(1))],
    "F.softmax F.log_softmax F.softmin": [call(MATRIX, 1), call(BATCH, 1)],
    "F.dropout1d": [call(SIGNALS[1])],
    "F.dropout2d F.feature_alpha_dropout": [call(IMAGE)],
    "F.dropout3d": [call(SIGNALS[3])],
    "dropout alpha_dropout feature_dropout feature_alpha_dropout": [call(IMAGE, 0.5, True)],
    "F.linear": [call(it, real(5, 4), real(5)) for it in (VECTOR, MATRIX, BATCH)],
    "F.bilinear": [call(it, it, real(5, 4, 4), real(5)) for it in (MATRIX, BATCH)],
    "F.conv_tbc": [call(real(5, 2, 4), real(3, 4, 6), real(6), 1)],
    "F.embedding": [call(index(5), MATRIX), call(index(2, 5), MATRIX, 0)],
    "torch.embedding": [call(MATRIX, index(2, 5))],
    "torch.embedding_renorm_": [call(MATRIX, index(5), 0.5, 2.0)],
    "F.embedding_bag": [
        *(call(index(2, 5), MATRIX, mode=mode) for mode in ("sum", "mean", "max")),
        *(call(index(5), MATRIX, index(2), mode=mode) for mode in ("sum", "mean", "max")),
        call(index(2, 5), MATRIX, mode="sum", per_sample_weights=real(2, 5)),
    ],
    "F.one_hot": [call(index(5)), call(index(2, 5), 4)],
    "F.normalize": [call(MATRIX), call(BATCH, 1.0, -1)],
    "F.cosine_similarity F.pairwise_distance": [*PAIRS, BINARY[1]],
    "F.batch_norm": [
        *(call(it, VECTOR, VECTOR, VECTOR, VECTOR) for it in (MATRIX, IMAGE)),
        call(IMAGE, None, None, VECTOR, VECTOR, True),
    ],
    "torch.batch_norm torch.instance_norm": [call(IMAGE, VECTOR, VECTOR, VECTOR, VECTOR, True, 0.1, 1e-5, False)],
    "F.instance_norm": [call(IMAGE, None, None, VECTOR, VECTOR), call(IMAGE, VECTOR, VECTOR, VECTOR, VECTOR)],
    "F.layer_norm": [call(it, (4,), VECTOR, VECTOR) for it in (MATRIX, BATCH)],
    "F.rms_norm": [call(it, (4,), VECTOR) for it in (MATRIX, BATCH)],
    "F.group_norm": [call(it, 2, VECTOR, VECTOR) for it in (SIGNALS[1], IMAGE)],
    "F.pad": [
        call(signal, (1, 1) * rank, mode)
        for rank, signal in SIGNALS.items()
        for mode in ("constant", "reflect", "replicate", "circular")
    ],
    "F.interpolate F.upsample": [call(signal, **options) for signal, options in RESIZINGS],
    "F.grid_sample": [call(IMAGE, real(2, 3, 3, 2), mode) for mode in ("bilinear", "nearest", "bicubic")],
    "F.affine_grid": [call(real(2, 2, 3), [2, 4, 6, 6], False)],
    "F.unfold": [call(IMAGE, 2)],
    "F.fold": [call(real(2, 8, 4), (3, 3), 2)],
    "F.pixel_shuffle F.pixel_unshuffle F.channel_shuffle F.native_channel_shuffle": [call(IMAGE, 2)],
    "F.scaled_dot_product_attention": [
        call(_HEADS, _HEADS, _HEADS),
        call(_HEADS, _HEADS, _HEADS, mask(4, 4)),
        call(_HEADS, _HEADS, _HEADS, real(4, 4)),
        call(_HEADS, _HEADS, _HEADS, dropout_p=0.1),
    ],
    "F.multi_head_attention_forward": [
        call(BATCH, BATCH, BATCH, 4, 2, real(12, 4), real(12), None, None, False, 0.0, real(4, 4), VECTOR)
    ],
    "F.linear_cross_entropy": [call(MATRIX, real(5, 4), index(3), options=it) for it in (None, _CHUNKED())],
    "F.ctc_loss": [ALIGNED, call(*ALIGNED.args, zero_infinity=True)],
    "F.multi_margin_loss": [CLASSIFIED[0], call(MATRIX, index(3), weight=VECTOR)],
    "F.mse_loss F.l1_loss F.smooth_l1_loss F.huber_loss F.kl_div F.soft_margin_loss F.poisson_nll_loss": PAIRS,
    "F.binary_cross_entropy": [*PAIRS, call(MATRIX, MATRIX, MATRIX)],
    "F.binary_cross_entropy_with_logits": [*PAIRS, call(MATRIX, MATRIX, MATRIX, pos_weight=VECTOR)],
    "F.nll_loss": [*CLASSIFIED, call(MATRIX, index(3), VECTOR)],
    "F.cross_entropy": [*CLASSIFIED, call(MATRIX, index(3), VECTOR), call(MATRIX, MATRIX)],
}

for _rank, _signal in SIGNALS.items():
    _kernel = real(4, 4, *[3] * _rank)
    SAMPLES |= {
        f"F.conv{_rank}d F.conv_transpose{_rank}d": [call(_signal, _kernel, VECTOR, padding=it) for it in (0, 1)],
        f"F.avg_pool{_rank}d F.max_pool{_rank}d F.max_pool{_rank}d_with_indices": [call(_signal, 2)],
        f"F.adaptive_max_pool{_rank}d F.adaptive_max_pool{_rank}d_with_indices": [call(_signal, it) for it in (1, 2)],
        f"F.adaptive_avg_pool{_rank}d": [call(_signal, size) for size in (1, 2)],
        f"F.lp_pool{_rank}d": [call(_signal, 2, 2)],
    }
