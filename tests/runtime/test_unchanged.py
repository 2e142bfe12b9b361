"""Watching changes nothing that a program computes, raises or keeps."""

import pytest
from gradguard.runtime.graph import SHOWS_SAVED_TENSORS

PROGRAMS = {
    "training": """
        net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.Dropout(), nn.LazyLinear(2))
        optimizer = torch.optim.Adam(net.parameters())
        for _ in range(3):
            (net(w).sum() + net(w * 2).sum()).backward()
            optimizer.step()
        print(net(w))
    """,
    "the fast path of attention": """
        net = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()
        padding = torch.tensor([[False, False, True]] * 2)
        with torch.no_grad():
            print(net(torch.rand(2, 3, 4), src_key_padding_mask=padding).tolist())
    """,
    "transforms": """
        print(torch.func.vmap(torch.func.grad(lambda x: (x * 2).add_(1).sin().sum()))(w))
        print(torch.func.hessian(lambda x: x.exp().sum())(w[0]))
        print(torch.autograd.functional.jacobian(torch.sin, w[0], vectorize=True))
    """,
    "double backward": """
        (g,) = torch.autograd.grad(w.tanh().sum(), w, create_graph=True)
        g.square().sum().backward()
    """,
    "checkpoint and hooks": """
        from torch.utils.checkpoint import checkpoint
        def block(x):
            print("forward")
            return x.exp().sin()
        for reentrant in (True, False):
            checkpoint(block, w, use_reentrant=reentrant).sum().backward()
        with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda t: print("unpack") or t):
            w.exp().add_(1).sum().backward()
    """,
    "compile": """
        graphs = []
        def backend(graph, inputs):
            graphs.append([node.name for node in graph.graph.nodes if node.op.startswith("call")])
            return graph
        layer = nn.Linear(4, 4)
        @torch.compile(backend=backend)
        def forward(x):
            y = layer(x).relu_()
            print(y.sum().item())
            return y.exp()
        for _ in range(3):
            forward(w).sum().backward()
        print(graphs)
        print(torch.compile(layer, backend="aot_eager", fullgraph=True)(w).tolist())
    """,
    "script and trace": """
        net = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0)
        torch.jit.script(net)(w).square().sum().backward()
        print(torch.jit.trace(net, w)(w).tolist())
    """,
    "unusual tensors": """
        with torch.inference_mode():
            print(torch.ones(2).add_(1))
        embedding = nn.Embedding(4, 4, sparse=True)
        optimizer = torch.optim.SparseAdam(embedding.parameters())
        embedding(torch.tensor([1])).sum().backward()
        optimizer.step()
        torch.sparse.mm(torch.eye(4).to_sparse().mul_(2), w).sum().backward()
        (torch.view_as_complex(w.view(4, 2, 2)).conj() ** 2).abs().sum().backward()
        (w * torch.tensor(float("nan"))).exp()[:0].sin().sum().backward()
        print(torch.ones(2, device="meta", requires_grad=True).exp().mul_(2))
    """,
    "a subclass sees only the program's calls": """
        class Logged(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                print(func.__name__)
                return super().__torch_function__(func, types, args, kwargs)
        (w.as_subclass(Logged) * 2).add_(1).sum()
    """,
    "operators that defer": """
        class Other:
            __radd__ = __rpow__ = __rfloordiv__ = __rmatmul__ = lambda self, _: "mine"
        print(w + Other(), w ** Other(), w // Other(), w @ Other(), w == None)
    """,
    "copies and conversions": """
        import copy, pickle
        net = copy.deepcopy(nn.LSTM(4, 4)).double().float()
        print(pickle.loads(pickle.dumps(net))(w)[0].tolist())
        with torch.no_grad():
            torch.utils.swap_tensors(w.add_(1), torch.ones(2))
        torch.utils.swap_tensors(nn.Parameter(torch.ones(2)).data, torch.zeros(2))
    """,
    "attention that is traced, subclassed or mixed in": """
        class Shifted(nn.Module):
            def __call__(self, *args, **kwargs):
                return super().__call__(*args, **kwargs) + 1
        class Numbered(nn.TransformerEncoderLayer, Shifted):
            def forward(self, x, layer):
                return super().forward(x) + layer
        print(Numbered(4, 2, 8).eval()(w, layer=1).tolist())
        print(torch.fx.symbolic_trace(nn.Sequential(nn.TransformerEncoderLayer(4, 2, 8)).eval()).graph)
    """,
    "a dispatch mode sees only the program's operations": """
        from torch.utils._python_dispatch import TorchDispatchMode
        class Logged(TorchDispatchMode):
            def __torch_dispatch__(self, func, types, args=(), kwargs=None):
                print(func)
                return func(*args, **(kwargs or {}))
        with Logged():
            (w * 2).relu_().sum().backward()
    """,
    "the engine is called by keyword": """
        torch.autograd.Variable._execution_engine.run_backward(
            (w.exp(),), grad_tensors=(torch.ones(4, 4),), keep_graph=False, create_graph=False,
            inputs=(), allow_unreachable=True, accumulate_grad=True,
        )
        print(w.grad)
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_same_results(run, name):
    plain = run(PROGRAMS[name], watched=False)
    assert plain.status == 0, plain.stderr
    assert plain.stdout or plain.digests
    for silent_writes in {False, SHOWS_SAVED_TENSORS}:
        watched = run(PROGRAMS[name], silent_writes=silent_writes)
        assert (watched.status, watched.stdout, watched.digests) == (0, plain.stdout, plain.digests), watched.stderr
        assert "gradguard" not in watched.stderr


def test_warnings_keep_their_lines(run):
    program = """
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            F.mse_loss(w, w[0])
            torch.tensor(w)
            (w * 2).grad
        print([(warning.filename, warning.lineno) for warning in caught])
    """
    plain = run(program, watched=False).stdout
    assert plain.count("main.py") == 3
    assert run(program).stdout == plain


@pytest.mark.parametrize("silent_writes", [False, True])
def test_memory_stays_flat(run, silent_writes):
    outcome = run(
        """
        import gc, sys
        optimizer = torch.optim.SGD([w], lr=0.01)
        gc.freeze()
        gc.disable()  # a cycle would hold a graph until the next collection
        for step in range(1000):
            (w * 2).relu_().sum().backward()
            w.exp()  # a graph that no backward frees
            optimizer.step()
            if step in (199, 999):
                print(gc.collect(), sys.getallocatedblocks())
        """,
        silent_writes=silent_writes,
    )
    _, early, garbage, late = map(int, outcome.stdout.split())
    assert garbage == 0
    assert late - early < 400  # one object kept in each step would be 800


@pytest.mark.parametrize("silent_writes", [False, True])
def test_saved_memory_is_released_when_pytorch_would_release_it(run, silent_writes):
    outcome = run(
        """
        import gc, weakref
        gc.disable()
        for differentiate in (True, False):
            y = (w * 2).relu_()
            memory = weakref.ref(y.untyped_storage())
            loss = y.sin().sum()
            del y
            print(memory() is None)
            if differentiate:
                loss.backward()
            else:
                del loss
            print(memory() is None)
        """,
        silent_writes=silent_writes,
    )
    assert outcome.stdout.split() == ["False", "True"] * 2
