"""Our own samples for tensor operations. Where there are some, they replace those of `op_db`.

A key is a full name, or a stem that serves the function, the method and their in-place forms.
"""

from __future__ import annotations

import torch

from .calls import Call, call
from .tensors import BATCH, IMAGE, MATRIX, SCALAR, VECTOR, index, mask, real

UNARY = [call(VECTOR), call(BATCH)]
BINARY = [call(MATRIX, MATRIX), call(BATCH, VECTOR)]
_REDUCTION = [call(BATCH), call(BATCH, 1), call(MATRIX, -1), call(BATCH, (1, 2))]
_PRODUCTS = [
    call(MATRIX, real(4, 5)),
    call(BATCH, real(4, 5)),
    call(BATCH, real(2, 4, 5)),
    call(IMAGE, IMAGE),
    call(MATRIX, VECTOR),
    call(VECTOR, VECTOR),
]
_COMPLEX = torch.complex(IMAGE, IMAGE)
# A transform pads a copy when it is asked for more points than there are.
_TRANSFORMS = [call(it, points) for it in (IMAGE, _COMPLEX) for points in (None, 6, 8, (6, 6), (8, 8))]
_KEYS = [0, index(1).numpy()[0], slice(1), (0, 1), [0, 1], mask(2, 3), index(2, below=2), (0, index(2))]
_SIZES = [call((3, 4)), call(3)]
_SCATTERED = call(MATRIX, 1, index(3, 2), real(3, 2))
_INDEXED = call(MATRIX, 0, index(2), real(2, 4))
_LISTS = [call([VECTOR, VECTOR]), call([MATRIX, MATRIX]), call([BATCH, BATCH, BATCH])]

# Keys are separated by spaces.
SAMPLES: dict[str, list[Call]] = {
    "add sub rsub mul div true_divide floor_divide remainder fmod pow float_power maximum minimum atan2": BINARY,
    "eq ne lt le gt ge equal allclose isclose copy is_same_size is_set_to": BINARY,
    "bitwise_and bitwise_or bitwise_xor": [call(index(3, 4), index(3, 4)), call(mask(3, 4), mask(4))],
    "bitwise_not": [call(index(3, 4)), call(mask(3, 4))],
    "matmul linalg.matmul": _PRODUCTS,
    "torch.spmm": [call(MATRIX, real(4, 5))],  # tests/table checks that a sparse matrix is saved alike
    "Tensor.__rmatmul__": [Call(it.args[::-1]) for it in _PRODUCTS],
    "einsum": [
        call("ij,jk->ik", MATRIX, real(4, 5)),
        call("bhid,bhjd->bhij", IMAGE, IMAGE),
        call("bihd,bjhd->bhij", IMAGE, IMAGE),
        call("bij,bj->bi", BATCH, real(2, 4)),
        call("bij->b", BATCH),
        call("ij,jk->ik", [MATRIX, real(4, 5)]),
        call("ij,jk,kl->il", MATRIX, real(4, 5), real(5, 2)),
    ],
    "sum nansum mean nanmean prod amax amin logsumexp std var std_mean var_mean": _REDUCTION,
    "all any argmax argmin median nanmedian count_nonzero": _REDUCTION,
    "max min": [*_REDUCTION, *BINARY],
    "norm": [call(MATRIX, "nuc"), *(call(BATCH, p, dim) for p in ("fro", 1, 2) for dim in (None, -1, (1, 2)))],
    "linalg.matrix_norm": [call(MATRIX, order) for order in ("fro", "nuc", 1, 2)],
    "linalg.norm": [call(BATCH), call(BATCH, dim=1), call(BATCH, dim=(1, 2)), call(BATCH, 2, -1), call(MATRIX, 2)],
    "linalg.vector_norm": [call(BATCH), call(BATCH, dim=1), call(BATCH, 1, (1, 2))],
    "softmax log_softmax special.softmax special.log_softmax cumsum cumprod logcumsumexp cummax cummin": [
        call(MATRIX, 1),
        call(BATCH, 1),
    ],
    "sort argsort": [call(VECTOR), call(BATCH, 1)],
    "topk kthvalue": [call(VECTOR, 2), call(BATCH, 2, 1)],
    "clamp": [call(BATCH, 0.2, 0.8), call(BATCH, min=0.2), call(BATCH, max=0.8), call(BATCH, VECTOR, VECTOR)],
    "clamp_min clamp_max": BINARY,
    "lerp": [call(MATRIX, MATRIX, MATRIX), call(BATCH, VECTOR, 0.3)],
    "addcmul addcdiv": [call(MATRIX, MATRIX, MATRIX), call(BATCH, VECTOR, BATCH, value=0.5)],
    "addmm": [call(real(3, 5), MATRIX, real(4, 5)), call(real(5), MATRIX, real(4, 5), beta=0.5, alpha=2)],
    "baddbmm": [call(real(2, 3, 5), BATCH, real(2, 4, 5), beta=beta) for beta in (1, 0.5)],
    "torch.where": [call(mask(3, 4)), call(mask(3, 4), MATRIX, MATRIX), call(mask(3, 4), 1.0, 0.0)],
    "Tensor.where": [call(MATRIX, mask(3, 4), MATRIX)],
    "torch.polygamma special.polygamma": [call(1, MATRIX)],
    "cdist": [call(MATRIX, MATRIX), call(BATCH, BATCH), call(real(2, 30, 4), real(2, 30, 4)), call(BATCH, BATCH, 1)],
    "matrix_power linalg.matrix_power": [call(real(3, 3), 2), call(real(2, 3, 3), 3), call(torch.eye(3), -1)],
    "svd_lowrank pca_lowrank": [call(real(5, 4), 2)],
    "cov corrcoef": [call(VECTOR), call(MATRIX)],
    "linalg.tensorsolve": [call(torch.eye(4).reshape(2, 2, 4), real(2, 2))],
    "stft": [call(real(2, 16), 8, window=real(8), return_complex=True)],
    **{f"fft.{it}fft fft.{it}fft2 fft.{it}fftn": _TRANSFORMS for it in ("", "i", "r", "ir", "h", "ih")},
    # Shapes and views.
    "view reshape": [call(BATCH, (6, 4)), call(BATCH, -1)],
    "view_as reshape_as": [call(BATCH, real(6, 4)), call(MATRIX, real(3, 2, 2))],
    "flatten": [call(BATCH), call(IMAGE, 1)],
    "unflatten": [call(BATCH, 2, (2, 2))],
    "expand broadcast_to": [call(real(3, 1), (3, 4)), call(MATRIX, (2, 3, 4))],
    "expand_as": [call(real(3, 1), MATRIX), call(MATRIX, BATCH)],
    "broadcast_tensors": [call(real(3, 1), VECTOR), call(MATRIX, VECTOR)],
    "atleast_1d atleast_2d atleast_3d": [call(SCALAR), call(BATCH)],
    "sum_to_size": [call(BATCH, (3, 4)), call(MATRIX, (1, 4))],
    "meshgrid": [call(VECTOR, VECTOR, indexing="ij"), call([VECTOR, VECTOR], indexing="xy")],
    "repeat tile": [call(MATRIX, (2, 1)), call(MATRIX, (2, 2, 2))],
    "repeat_interleave": [call(MATRIX, 2), call(MATRIX, 2, 1), call(MATRIX, index(3) + 1, 0)],
    "squeeze": [call(real(3, 1, 4)), call(real(3, 1, 4), 1)],
    "unsqueeze": [call(MATRIX, 0)],
    "transpose": [call(BATCH, 1, 2)],
    "permute": [call(BATCH, (2, 0, 1))],
    "movedim": [call(BATCH, 0, 2), call(BATCH, (0, 1), (1, 2))],
    "t T H": [call(MATRIX)],
    "mT mH": [call(MATRIX), call(BATCH)],
    "narrow": [call(BATCH, 2, 1, 2)],
    "chunk unsafe_chunk tensor_split": [call(BATCH, 2, 2), call(BATCH, 3, 1)],
    "split unsafe_split split_with_sizes unsafe_split_with_sizes": [call(BATCH, 2, 2), call(BATCH, [1, 3], 2)],
    "unbind": [call(MATRIX), call(BATCH, 1)],
    "cat stack hstack vstack dstack column_stack": _LISTS,
    "cartesian_prod block_diag": [call(VECTOR, VECTOR)],
    "roll": [call(BATCH, 1), call(BATCH, 1, 1), call(BATCH, (1, 1), (1, 2))],
    "flip": [call(BATCH, (1,))],
    "diag": [call(VECTOR), call(real(3, 3))],
    "diff": [call(BATCH), call(BATCH, dim=1), call(MATRIX, prepend=MATRIX, append=MATRIX)],
    "real imag conj conj_physical": [call(MATRIX), call(_COMPLEX)],
    # Indexing.
    "Tensor.__getitem__": [call(BATCH, key) for key in (*_KEYS, None)],
    "Tensor.__setitem__": [call(BATCH, key, VECTOR) for key in _KEYS],
    "gather": [call(MATRIX, 1, index(3, 2))],
    "index_select": [call(BATCH, 1, index(2))],
    "take_along_dim": [call(MATRIX, index(3, 2), 1), call(MATRIX, index(3, 2))],
    "scatter": [_SCATTERED, *(call(*_SCATTERED.args, reduce=it) for it in ("add", "multiply"))],
    "scatter_add": [_SCATTERED],
    "index_add index_copy": [_INDEXED],
    "index_fill": [call(MATRIX, 0, index(2), SCALAR)],
    "index_put": [call(MATRIX, (index(2),), VECTOR), call(MATRIX, (mask(3, 4),), SCALAR)],
    "masked_fill": [call(MATRIX, mask(3, 4), SCALAR), call(BATCH, mask(4), SCALAR)],
    "masked_scatter": [call(MATRIX, mask(3, 4), MATRIX)],
    "masked_select": [call(MATRIX, mask(3, 4))],
    "nonzero": UNARY,
    "unique unique_consecutive": [*UNARY, call(BATCH, dim=1)],
    # Fills.
    "fill": [call(MATRIX, SCALAR)],
    "fill_diagonal": [call(real(3, 3), 0.0)],
    "zero Tensor.normal_ uniform random exponential cauchy log_normal poisson": UNARY,
    "geometric": [call(MATRIX, 0.5)],
    "bernoulli": [call(MATRIX), call(MATRIX, 0.5), call(MATRIX, MATRIX)],
    "torch.normal": [call(MATRIX, MATRIX), call(0.0, 1.0, (3, 4))],
    "binomial": [call(MATRIX, MATRIX)],
    "multinomial": [call(VECTOR, 2), call(MATRIX, 2)],
    "Tensor.set_": [call(MATRIX, BATCH)],
    "Tensor.resize_": [call(MATRIX, (2, 3, 4))],
    "Tensor.resize_as_ torch.resize_as_": [call(MATRIX, BATCH)],
    # Factories.
    "zeros ones empty rand randn": _SIZES,
    "full": [call((3, 4), 0.5), call((3, 4), 1)],
    "arange": [call(4), call(0.0, 1.0, 0.5)],
    "range linspace logspace": [call(0, 4, 2)],
    "eye randperm bartlett_window blackman_window hamming_window hann_window kaiser_window": [call(4)],
    "fft.fftfreq fft.rfftfreq": [call(4)],
    "randint": [call(3, (3, 4)), call(1, 3, (3, 4))],
    "tensor": [call([0.5, 1.5]), call([1, 2]), call(MATRIX)],
    "as_tensor asarray": [call([0.5, 1.5]), call([1, 2]), call(2), call(0.5), call(MATRIX)],
    "from_numpy": [call(MATRIX.numpy()), call(index(3).numpy())],
    "zeros_like ones_like empty_like rand_like randn_like": UNARY,
    "full_like randint_like": [call(MATRIX, 3)],
    "new new_zeros new_ones new_empty": [call(MATRIX, 3), call(MATRIX, (2, 3, 4))],
    "new_full": [call(MATRIX, (2, 3, 4), 2)],
    "new_tensor": [call(MATRIX, [1, 2]), call(MATRIX, VECTOR)],
    "vander": [call(VECTOR)],
    # Conversions.
    "clone detach detach_copy contiguous cpu numpy tolist": UNARY,
    "float double half bfloat16 long int short char bool byte": [
        call(MATRIX.to(getattr(torch, dtype)))
        for dtype in ("float", "double", "half", "bfloat16", "long", "int", "short", "int8", "bool", "uint8")
    ],
    "type_as": [call(VECTOR, MATRIX), call(MATRIX, VECTOR.double())],
    "Tensor.to": [call(MATRIX, "cpu"), call(MATRIX, torch.float32), call(MATRIX, torch.float64), call(MATRIX, VECTOR)],
    "Tensor.type": [call(MATRIX), call(MATRIX, torch.float32), call(MATRIX, torch.float64)],
    # Python values.
    "dim ndimension numel nelement size stride element_size data_ptr storage_offset get_device __len__": UNARY,
    "is_contiguous is_floating_point is_complex is_signed is_conj is_inference is_shared is_tensor": UNARY,
    "item is_nonzero __bool__ __int__ __float__": [call(SCALAR)],
    # Initialisers.
    "nn.init.uniform nn.init.normal nn.init.trunc_normal nn.init.ones nn.init.zeros nn.init.eye": [call(MATRIX)],
    "nn.init.xavier_uniform nn.init.xavier_normal nn.init.kaiming_uniform nn.init.kaiming_normal": [call(MATRIX)],
    "nn.init.orthogonal nn.init.dirac": [call(BATCH)],
    "nn.init.constant nn.init.sparse": [call(MATRIX, 0.5)],
}

_LIST = [MATRIX, MATRIX]
# Every `_foreach_` function is offered all of these, and accepts those of its arity.
FOREACH = [
    call(_LIST),
    call(_LIST, _LIST),
    call(_LIST, 3),
    call(_LIST, SCALAR),
    call(_LIST, _LIST, _LIST),
    call(_LIST, _LIST, 0.5),
]
