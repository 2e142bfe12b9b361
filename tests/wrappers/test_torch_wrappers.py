"""What training loops are wrapped in. PyTorch confirms each program."""

import sys

import pytest

from tests.wrappers.harness import program

HEAD = """
net = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))
optimizer, data = torch.optim.SGD(net.parameters(), lr=0.1), torch.randn(8, 2, 3)
"""
# A loop that carries its state over: how it is set up, its header, and its forward.
LOOP = """
{}
state = torch.zeros(2, 3)
for {}:
    state = {}
    state.sum().backward(retain_graph=True)
    optimizer.step(){mark}
    optimizer.zero_grad()
"""
LOOPS = {
    "tqdm": ("from tqdm import tqdm", "x in tqdm(data, disable=True)", "net"),
    "a named bar": ("import tqdm.auto\nbar = tqdm.auto.tqdm(enumerate(data), total=8)", "i, x in bar", "net"),
    "trange": ("from tqdm import trange\nx = data[0]", "_ in trange(4)", "net"),
    "enumerate and zip": ("", "i, (x, y) in enumerate(zip(data, data), start=1)", "net"),
    "islice and cycle": ("from itertools import cycle, islice", "x in islice(cycle(data), 20)", "net"),
    "DataParallel": ("wrapped = nn.DataParallel(net).to('cpu')", "x in data", "wrapped"),
    "its module": ("wrapped = nn.parallel.DataParallel(net)", "x in data", "wrapped.module"),
    "compile": ("wrapped = torch.compile(net, backend='eager')", "x in data", "wrapped"),
    "compile as a decorator": ("@torch.compile(backend='eager')\ndef run(x):\n    return net(x)", "x in data", "run"),
    "jit.script": ("wrapped = torch.jit.script(net)", "x in data", "wrapped"),
}


@pytest.mark.parametrize("faulty", [True, False])
@pytest.mark.parametrize("name", LOOPS)
def test_a_wrapper_hides_nothing(name, faulty, judge):
    setup, header, network = LOOPS[name]
    forward = f"{network}(x + state{'' if faulty else '.detach()'})"
    judge(program(HEAD, LOOP.format(setup, header, forward, mark="  # error: stale-graph" * faulty)))


PROGRAMS = {
    "argparse defaults": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--in-place", action="store_true")
        parser.add_argument("-m", "--merge", default="add", choices=["add", "cat"])
        args = parser.parse_args()
        y = net(data).sigmoid()
        if args.in_place:
            y = y * 2
        if args.merge == "add":
            y += data  # error: saved-modified
        y.sum().backward()
    """,
    "argparse groups and set_defaults": """
        from argparse import ArgumentParser
        parser = ArgumentParser()
        group = parser.add_mutually_exclusive_group()
        group.add_argument("--cut", dest="cut", action="store_true")
        group.add_argument("--quiet", action="store_true")
        parser.set_defaults(cut=True)
        args, _ = parser.parse_known_args()
        state = torch.zeros(2, 3)
        for x in data:
            state = net(x + (state.detach() if args.cut else state))
            state.sum().backward()
    """,
    "a default that argparse converts": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--epochs", type=int, default="3")
        loss = net(data).sum()
        for _ in range(parser.parse_args().epochs):
            loss.backward()  # error: freed-graph
    """,
    "GradScaler": """
        scaler = torch.amp.GradScaler("cpu")
        with torch.autocast("cpu", enabled=False):
            y = net(data)
        scaler.scale(y.sum()).backward(retain_graph=True)
        scaler.unscale_(optimizer)
        scaler.step(optimizer)  # error: stale-graph
        scaler.update()
        scaler.scale(y.mean()).backward()
    """,
    "autocast saves a copy of the input": """
        x = torch.randn(2, 3)
        with torch.autocast("cpu", dtype=torch.bfloat16):
            y = net(x)
        x += 1
        y.sum().backward()
    """,
    "a fused step": """
        optimizer, y = torch.optim.Adam(net.parameters(), fused=True), net(data)
        y.sum().backward(retain_graph=True)
        optimizer.step()  # error: silent-write
        y.mean().backward()
    """,
    "a fused group": """
        optimizer, y = torch.optim.Adam([{"params": net.parameters(), "fused": True}]), net(data)
        y.sum().backward(retain_graph=True)
        optimizer.step()  # error: silent-write
        y.mean().backward()
    """,
    "a foreach step": """
        optimizer, y = torch.optim.Adam(net.parameters(), foreach=True, fused=False), net(data)
        y.sum().backward(retain_graph=True)
        optimizer.step()  # error: stale-graph
        y.mean().backward()
    """,
    "an LBFGS closure that reuses a forward": """
        optimizer, y = torch.optim.LBFGS(net.parameters()), net(data)
        def closure():
            optimizer.zero_grad()
            loss = y.square().mean()
            loss.backward(retain_graph=True)
            return loss
        optimizer.step(closure)  # error: stale-graph
    """,
    "an LBFGS closure that clamps first": """
        image = torch.rand(2, 3, requires_grad=True)
        optimizer = torch.optim.LBFGS([image], max_iter=3, line_search_fn="strong_wolfe")
        def closure():
            image.data.clamp_(0, 1)
            optimizer.zero_grad()
            loss = net(image).square().mean()
            loss.backward()
            return loss
        for _ in range(2):
            optimizer.step(closure)
    """,
    "LBFGS that evaluates once": """
        optimizer, y = torch.optim.LBFGS(net.parameters(), max_iter=1), net(data)
        def closure():
            loss = y.square().mean()
            loss.backward()
            return loss
        optimizer.step(closure)
    """,
    "a closure for another optimizer": """
        loss = net(data).sum()
        optimizer.step(lambda: loss.backward())
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name, judge, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["main.py"])
    judge(program(HEAD, PROGRAMS[name]))
