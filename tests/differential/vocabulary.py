"""The expressions and writes that random programs are made of.

In a template, M is a 4x4 matrix, V a vector of 4, H a 2x4 half, C a 1x4x4 stack, S a scalar, B a 4x4 mask and I a
vector of 4 indices. T is the tensor that is written or viewed, and X has T's shape.
"""

import warnings
from functools import cache

import torch
from gradguard.libraries.table import operation_names


def _each(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split(" ; ")]


SOURCES = {
    "M": _each("torch.randn(4, 4) ; torch.rand(4, 4) ; torch.zeros(4, 4) ; torch.ones(4, 4) ; torch.eye(4)"),
    "V": _each("torch.randn(4) ; torch.ones(4) ; torch.arange(4.0) ; torch.tensor([1.0, 2.0, 3.0, 4.0])"),
    "H": _each("torch.randn(2, 4)"),
    "C": _each("torch.randn(1, 4, 4)"),
    "S": _each("torch.tensor(0.5) ; torch.zeros(())"),
    "B": _each("torch.rand(4, 4) > 0.5 ; torch.eye(4, dtype=torch.bool)"),
    "I": _each("torch.arange(4) ; torch.tensor([1, 0, 3, 2]) ; torch.randperm(4)"),
}

# Of any floating shape, which they keep.
POINTWISE = _each("""
    {T} + {X} ; {T} - {X} ; {T} * {X} ; {T} / {X} ; {T} + {X} ; {T} * {X} ; -{T} ; abs({T}) ; {T} * {S} ; {T} + {S}
    {T} + 1 ; 1 - {T} ; {T} * 2 ; 0.5 * {T} ; {T} / 2 ; 2 / {T} ; {T} ** 2 ; 2 ** {T} ; {T} % 2 ; {T} * {V} ; {T} + {V}
    {T}.clone() ; {T}.clone() ; {T}.relu() ; torch.relu({T}) ; F.relu({T}) ; {T}.sigmoid() ; torch.sigmoid({T})
    {T}.tanh() ; torch.tanh({T}) ; {T}.exp() ; {T}.log() ; {T}.sqrt() ; {T}.sin() ; torch.cos({T}) ; {T}.square()
    F.gelu({T}) ; F.silu({T}) ; F.elu({T}) ; F.leaky_relu({T}, 0.1) ; F.softplus({T}) ; F.hardtanh({T})
    {T}.softmax(-1) ; F.log_softmax({T}, dim=-1) ; F.dropout({T}, 0.5) ; {T}.clamp(-1, 1) ; {T}.clamp(min=0)
    torch.maximum({T}, {X}) ; torch.add({T}, {X}, alpha=2) ; {T}.mul({X}) ; torch.lerp({T}, {X}, 0.5)
    torch.where({T} > 0, {T}, {X}) ; {T}.cumsum(-1) ; torch.zeros_like({T}) ; torch.randn_like({T}) ; {T}.sign()
    torch.addcmul({T}, {X}, {X}) ; {T}.double().float() ; ({T} > 0).float() ; {T}.detach().clone() ; {T}.pow(3)
    torch.ops.aten.tanh.default({T}) ; torch.ops.aten.mul.Tensor({T}, {X}) ; {T}.bfloat16().exp().float()
""")

COMPUTED = {
    "M": _each("""
        {M} @ {M} ; torch.mm({M}, {M}) ; {M}.matmul({M}) ; F.linear({M}, {M}) ; F.linear({M}, {M}, {V})
        torch.addmm({M}, {M}, {M}) ; torch.einsum("ij,jk->ik", {M}, {M}) ; torch.outer({V}, {V}) ; {M}.tril()
        torch.cat([{H}, {H}]) ; torch.stack([{V}, {V}, {V}, {V}]) ; {V}.repeat(4, 1) ; {M}.flip(0) ; {M}.roll(1, 0)
        {M}[{I}] ; {M}[:, {I}] ; {M}[[1, 0, 3, 2]] ; {M}.index_select(0, {I}) ; F.embedding({I}, {M})
        {M}.gather(1, {I}.repeat(4, 1)) ; {M}.masked_fill({B}, 0.0) ; torch.where({B}, {M}, {M}) ; {M} * {B}
        F.layer_norm({M}, (4,)) ; F.normalize({M}, dim=1) ; {M}.sort(dim=1).values ; {C}.sum(0) ; {C}.mean(dim=0)
        F.pad({H}, (0, 0, 1, 1)) ; {M} - {M}.mean(1, keepdim=True) ; {M} / {M}.norm(dim=1, keepdim=True)
        {M}.index_add(0, {I}, {M}) ; {M}.new_zeros(4, 4) ; torch.diag({V}) ; torch.vmap(torch.mul)({M}, {M})
        torch.func.grad(lambda point: (point.sin() * {M}).sum())({M})
    """),
    "V": _each("""
        {M}.sum(0) ; {M}.mean(1) ; {M}.max(dim=1)[0] ; torch.min({M}, 0).values ; {M}.amax(0) ; {M}.norm(dim=1)
        {M}.std(0) ; {M}.logsumexp(1) ; {M} @ {V} ; {V}[{I}] ; {H}.sum(0) ; {M}.prod(1) ; {M}[{I}, {I}]
        F.cosine_similarity({M}, {M})
    """),
    "H": _each("{H} @ {M} ; torch.stack([{V}, {V}]) ; {M}.topk(2, dim=0)[0] ; {M}[[0, 2]]"),
    "C": _each("""
        torch.bmm({C}, {C}) ; {C} @ {M} ; F.linear({C}, {M}, {V}) ; F.avg_pool1d({C}, 3, 1, 1) ; torch.stack([{M}])
        F.max_pool1d({C}, 3, 1, 1) ; F.interpolate({C}, size=4, mode="linear")
        F.scaled_dot_product_attention({C}, {C}, {C})
    """),
    "S": _each("""
        {M}.sum() ; {M}.mean() ; {M}.norm() ; {M}.max() ; {M}.var() ; {V}.sum() ; torch.dot({V}, {V}) ; {S} + {S}
        F.mse_loss({M}, {M}) ; F.l1_loss({M}, {M}) ; F.cross_entropy({M}, {I}) ; {M}[{B}].sum() ; {S} * {S} ; {C}.mean()
    """),
    "B": _each("{M} > 0 ; {M} < {M} ; ~{B} ; {B} & {B} ; {B}.clone()"),
    "I": _each("{M}.argmax(1) ; {M}.max(dim=1)[1] ; {V}.argsort() ; {I}.clone() ; 3 - {I}"),
}

# By the shape of T and of the result. Some return T itself, and some a copy, as its layout decides.
VIEWS = {
    ("M", "M"): _each("""
        {T} ; {T}.t() ; {T}.T ; {T}.transpose(0, 1) ; {T}.permute(1, 0) ; {T}.view(4, 4) ; {T}.reshape(4, 4) ; {T}[:]
        {T}[...] ; {T}.view_as({X}) ; {T}.contiguous() ; {T}.float() ; {T}.to("cpu") ; {T}.flatten().view(4, 4)
        {T}.to(torch.float32) ; {T}.type_as({X}) ; F.dropout({T}, 0.5, training=False) ; {T}.squeeze()
    """),
    ("M", "V"): _each("{T}[0] ; {T}[-1] ; {T}[:, 1] ; {T}.select(0, 2) ; {T}.diagonal() ; {T}[1, :]"),
    ("M", "H"): _each("{T}[:2] ; {T}[2:] ; {T}[::2] ; {T}.narrow(0, 1, 2)"),
    ("M", "C"): _each("{T}.unsqueeze(0) ; {T}[None] ; {T}.view(1, 4, 4) ; {T}.reshape(1, 4, -1)"),
    ("C", "M"): _each("{T}[0] ; {T}.squeeze(0) ; {T}.flatten(0, 1)"),
    ("C", "C"): _each("{T}.transpose(1, 2) ; {T}.permute(0, 2, 1).contiguous()"),
    ("H", "V"): _each("{T}[0] ; {T}[1]"),
    ("V", "S"): _each("{T}[0]"),
    ("M", "S"): _each("{T}[1, 2] ; {T}[0][0]"),
}
# Views that PyTorch seldom lets anything be written to.
TOUCHY_VIEWS = {
    ("M", "H"): _each("{T}.chunk(2)[0] ; {T}.split(2)[1] ; torch.chunk({T}, 2, dim=0)[1]"),
    ("M", "V"): _each("{T}.unbind(0)[1] ; list({T})[0]"),
    ("V", "M"): _each("{T}.expand(4, 4) ; {T}.unsqueeze(0).expand(4, -1) ; {T}.expand_as({M})"),
}

WRITES = _each("""
    {T} += {X} ; {T} += {X} ; {T} -= {X} ; {T} *= {X} ; {T} /= {X} ; {T} += 1 ; {T} *= 2 ; {T} /= 2 ; {T} **= 2
    {T}.add_({X}) ; {T}.sub_({X}, alpha=0.1) ; {T}.mul_({X}) ; {T}.mul_(0.9).add_({X}) ; {T}.div_(2) ; {T}.zero_()
    {T}.fill_(1.0) ; {T}.copy_({X}) ; {T}.clamp_(-1, 1) ; {T}.relu_() ; {T}.sigmoid_() ; {T}.exp_() ; {T}.normal_()
    {T}.addcmul_({X}, {X}) ; {T}.lerp_({X}, 0.1) ; torch.relu_({T}) ; F.relu({T}, inplace=True) ; F.relu({T}, True)
    F.leaky_relu({T}, 0.1, inplace=True) ; F.silu({T}, inplace=True) ; F.dropout({T}, 0.5, True, True)
    nn.ReLU(inplace=True)({T}) ; nn.init.zeros_({T}) ; nn.init.uniform_({T}) ; torch._foreach_mul_([{T}], 2.0)
    torch._foreach_add_([{T}], [{X}]) ; {T}[...] = {X} ; {T}[{T} > 0] = 0 ; {T}.detach().mul_(2) ; {T}.data.mul_(2)
    {T}.data.copy_({X}) ; {T}.data += 1 ; {T}.detach().numpy()[...] = 0 ; torch.add({X}.detach(), 1, out={T}.detach())
    torch.ops.aten.add_.Tensor({T}, {X})
""")
WRITES_BY_SHAPE = {
    "M": _each("""
        {T}[0] = {V} ; {T}[:, 1] = {V} ; {T}[:2] = {H} ; {T}[1] += {V} ; {T}[:, 0] *= 2 ; {T}[0, 0] = 1.0
        {T}[{B}] = 0 ; {T}[{I}] = {M} ; {T}[{I}] += 1 ; {T}[0][1] = {S} ; {T}[2:].zero_() ; {T}[0] *= {V}
        {T}.masked_fill_({B}, 0.0) ; {T}.index_add_(0, {I}, {M}) ; {T}.scatter_(1, {I}.view(4, 1), 1.0) ; {T}.t_()
        {T}.fill_diagonal_(0) ; {T}.addmm_({M}, {M}) ; {T}.t().add_({M}) ; {T}.unsqueeze_(0).squeeze_(0)
        F.embedding({I}, {T}, max_norm=1.0) ; {T} += {V}
    """),
    "V": _each("{T}[0] = {S} ; {T}[1:] = 0 ; {T}[{I}] = {V}"),
    "H": _each("{T}[0] = {V}"),
    "C": _each("{T}[0] = {M} ; {T}[:, 0] = {V} ; {T} += {M}"),
    "S": [],
    "B": _each("{T}[0] = False ; {T} &= {B} ; {T}.fill_(True) ; {T}.logical_not_()"),
    "I": _each("{T}[0] = 1 ; {T}.clamp_(0, 2) ; {T} %= 3 ; {T}.zero_()"),
}
OUT_WRITES = _each("torch.add({X}, {X}, out={T}) ; torch.sigmoid({X}, out={T}) ; torch.mul({X}, 2, out={T})")

# The constructor, then each way to call it and the shape that it gives.
_ON_MATRIX = [("{L}({M})", "M")]
_ON_ANY = [*_ON_MATRIX, ("{L}({M})", "M"), ("{L}({C})", "C"), ("{L}({V})", "V")]
WEIGHTED_LAYERS = {
    "nn.Linear(4, 4)": _ON_ANY,
    "nn.Linear(4, 4, bias=False)": _ON_ANY,
    "nn.LayerNorm(4)": _ON_ANY,
    "nn.PReLU()": _ON_ANY,
    "nn.BatchNorm1d(4)": _ON_MATRIX,
    "nn.GroupNorm(2, 4)": [("{L}({C})", "C")],
    "nn.Conv1d(4, 4, 3, padding=1)": [("{L}({C})", "C")],
    "nn.Conv2d(1, 1, 3, padding=1)": [("{L}({C}[None])[0]", "C")],
    "nn.Embedding(4, 4)": [("{L}({I})", "M")],
    "nn.Bilinear(4, 4, 4)": [("{L}({M}, {M})", "M")],
    "nn.GRUCell(4, 4)": [("{L}({M}, {M})", "M")],
    "nn.LSTMCell(4, 4)": [("{L}({M}, ({M}, {M}))[0]", "M")],
    "nn.GRU(4, 4)": [("{L}({C})[0]", "C")],
    "nn.LSTM(4, 4)": [("{L}({C})[0]", "C")],
    "nn.MultiheadAttention(4, 2)": [("{L}({C}, {C}, {C})[0]", "C")],
}
DERIVATIONS = _each("""
    nn.utils.weight_norm({}) ; nn.utils.spectral_norm({}) ; nn.utils.prune.l1_unstructured({}, "weight", 0.5)
    nn.utils.parametrizations.weight_norm({}) ; nn.utils.parametrizations.spectral_norm({})
    nn.utils.parametrize.register_parametrization({}, "weight", nn.Tanh())
""")
CONVERSIONS = _each("""
    to("meta") ; to("meta", torch.float32) ; cpu() ; to(torch.device("cpu")) ; half() ; double() ; to("cpu", copy=True)
""")
# Of a scalar. The cured ones need grad again.
CUTS = _each("""
    {}.detach() ; {}.data ; torch.tensor({}.item()) ; torch.tensor([{}]).sum() ; ({} > 0).float() ; {}.argmax().float()
    torch.from_numpy({}.detach().numpy()) ; {}.round() ; torch.as_tensor({}) ; torch.tensor(float({}) * 2)
""")
CURED = _each("{}.detach().requires_grad_() ; torch.tensor({}.item(), requires_grad=True) ; nn.Parameter({})")
# Of a leaf. Some of these give it back as it is.
NO_LEAVES = _each("{} * 1 ; {}.view(-1) ; {}[1:] ; {}.double() ; {}.float() ; {}.clone() ; {}.flatten() ; {}.cpu()")
LOGGING = _each("total = total + {} ; total += {}.item() ; history.append({}) ; history.append({}.detach())")
# Matrices that depend on T.
DIFFERENTIATED = _each("""
    {T} * {M} ; {T}.tanh() @ {M} ; F.linear({T}, {M}).relu() ; ({T} + {M}).sin() ; F.softplus({M} @ {T}) ; {T} ** 2
    ({T} * {M}).softmax(-1) ; {M} / {T} ; F.gelu({T} - {M}) ; {T}.clamp(-1, 1) * {M}
""")
PLAIN_LAYERS = _each("""
    nn.ReLU() ; nn.Tanh() ; nn.Sigmoid() ; nn.GELU() ; nn.Softmax(dim=-1) ; nn.Dropout(0.5) ; nn.Identity()
    nn.Linear(4, 4) ; nn.Linear(4, 4) ; nn.LayerNorm(4) ; nn.LeakyReLU(0.2)
""")
WRITING_LAYERS = _each("nn.ReLU(inplace=True) ; nn.ReLU(True) ; nn.Dropout(0.5, inplace=True) ; nn.SiLU(inplace=True)")
OPTIMIZERS = _each("SGD({P}, lr=0.1) ; SGD({P}, lr=0.1, momentum=0.9) ; Adam({P}) ; AdamW({P}) ; RMSprop({P})")
DATA_TESTS = _each("{M}.sum() > 0 ; {M}.mean().item() < 0.1 ; {B}.any() ; torch.rand(1).item() < 0.5")

# The forward and backward of a custom Function.
FUNCTIONS = [
    (["ctx.save_for_backward(x)", "return x * x"], ["(x,) = ctx.saved_tensors", "return 2 * x * grad"]),
    (["y = x.exp()", "ctx.save_for_backward(y)", "return y"], ["(y,) = ctx.saved_tensors", "return y * grad"]),
    (["ctx.save_for_backward(x)", "return x * x"], ["(x,) = ctx.saved_tensors", "return x.mul_(2) * grad"]),
    (["return x.round()"], ["return grad"]),
    (["return x.view_as(x)"], ["return -grad"]),
    (["ctx.mark_dirty(x)", "return x.mul_(2)"], ["return 2 * grad"]),
]


@cache
def table_calls():
    """The table's operations that take one or two matrices and give one: (those that do not write, those that do)."""
    computed, writes = [], []
    for name in sorted(operation_names()):
        method = name.removeprefix("Tensor.")
        forms = [f"{{T}}.{method}()", f"{{T}}.{method}({{X}})"] if method != name else []
        for template in forms or [f"{name}({{T}})", f"{name}({{T}}, {{X}})"]:
            if (written := _writes(template)) is not None:
                (writes if written else computed).append(template)
    return computed, writes


def _writes(template):
    """None if the call does not fit, or PyTorch has no derivative for it."""
    leaf = torch.eye(4).add(0.1).requires_grad_()
    target, other = leaf * 0.5, leaf * 0.7
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = eval(template.format(T="target", X="other"), {"torch": torch, "target": target, "other": other})
            if result.shape != (4, 4) or result.dtype != torch.float32 or result.layout != torch.strided:
                return None
            if result.requires_grad:
                result.sum().backward()
    except Exception:
        return None
    return target._version > 0
