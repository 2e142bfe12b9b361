"""Training loops under Accelerate."""

import pytest

from tests.wrappers.harness import program

HEAD = """
from accelerate import Accelerator, notebook_launcher
from torch.utils.data import DataLoader

def build(**options):
    accelerator, cell = Accelerator(cpu=True, **options), nn.GRUCell(3, 3)
    optimizer, loader = torch.optim.SGD(cell.parameters(), lr=0.1), DataLoader(torch.randn(64, 3), batch_size=2)
    return accelerator, *accelerator.prepare(cell, optimizer, loader)
"""
PROGRAMS = {
    "an ordinary loop": """
        accelerator, cell, optimizer, loader = build(gradient_accumulation_steps=2)
        total = 0
        for x in loader:
            with accelerator.accumulate(cell):
                with accelerator.autocast():
                    loss = cell(x).sum()
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(cell.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
            total += accelerator.gather(loss).mean()
    """,
    "a carried state": """
        accelerator, cell, optimizer, loader = build()
        kept = {"state": None}
        for x in loader:
            kept["state"] = cell(x, kept["state"])
            accelerator.backward(kept["state"].sum())  # error: freed-graph
            optimizer.step()
            optimizer.zero_grad()
            accelerator.log(kept)
            accelerator.wait_for_everyone()
    """,
    "a retained state": """
        accelerator, cell, optimizer, loader = build()
        state = None
        for x in loader:
            with accelerator.accumulate(cell):
                state = cell(x, state)
                accelerator.backward(state.sum(), retain_graph=True)
                optimizer.step()  # error: stale-graph
                optimizer.zero_grad()
    """,
    "a state that is cut whenever the step is real": """
        accelerator, cell, optimizer, loader = build(gradient_accumulation_steps=4)
        state = None
        for x in loader:
            with accelerator.accumulate(cell):
                state = cell(x, state)
                accelerator.backward(state.sum(), retain_graph=True)
                optimizer.step()
                optimizer.zero_grad()
            if accelerator.sync_gradients:
                state = state.detach()
    """,
    "a state that outlives an accumulated step": """
        accelerator, cell, optimizer, loader = build(gradient_accumulation_steps=4)
        state = None
        for x in loader:
            with accelerator.accumulate(cell):
                state = cell(x, state)
                accelerator.backward(state.sum(), retain_graph=True)
                optimizer.step()  # warning: stale-graph
                optimizer.zero_grad()
    """,
    "a write to the unwrapped model": """
        def train(limit):
            accelerator, cell, optimizer, loader = build()
            for x in loader:
                loss = cell(x, cell(x)).sum()
                with torch.no_grad():
                    accelerator.unwrap_model(cell).weight_hh.clamp_(-limit, limit)  # error: stale-graph
                accelerator.backward(loss)

        notebook_launcher(train, args=(0.1,), num_processes=1)
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name, judge):
    judge(program(HEAD, PROGRAMS[name]), "accelerate")
