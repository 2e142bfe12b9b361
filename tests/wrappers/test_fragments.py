"""Pasted loops in which the network, the loss and the data are undefined names."""

import pytest

from tests.wrappers.harness import assert_confirmed, assert_marks, program

# What the names stand for when PyTorch runs the fragment.
DEFINITIONS = """
model, criterion = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)), nn.MSELoss()
generator, discriminator = nn.Linear(3, 3), nn.Linear(3, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = [(torch.randn(2, 3), torch.randn(2, 3)) for _ in range(4)]
device, epochs, repackage = "cpu", 2, torch.detach
"""
FRAGMENTS = {
    "an ordinary loop": """
        running = 0
        for epoch in range(epochs):
            for x, y in loader:
                x /= 255
                loss = criterion(model(x.to(device)), y.to(device))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                running += loss
    """,
    "a result assigned into a tensor that outlives the step": """
        history = torch.zeros(4, 2, 3)
        for i, (x, y) in enumerate(loader):
            history[i] = model(x)
            criterion(history[i], y).backward(retain_graph=True)
            optimizer.step()  # warning: stale-graph
    """,
    "a loss that is never reset": """
        total = 0
        for x, y in loader:
            total = total + criterion(model(x), y)
            total.backward()  # warning: freed-graph
            optimizer.step()
    """,
    "a state that is fed back": """
        state = torch.zeros(2, 3)
        for x, y in loader:
            state = model(x + state)
            loss = criterion(state, y)
            loss.backward(retain_graph=True)
            optimizer.step()  # warning: stale-graph
    """,
    "a state that an unknown helper may cut": """
        state = torch.zeros(2, 3)
        for x, y in loader:
            state = model(x + repackage(state))
            criterion(state, y).backward()
            optimizer.step()
    """,
    "two networks": """
        g_opt, d_opt = torch.optim.Adam(generator.parameters()), torch.optim.Adam(discriminator.parameters())
        for x, y in loader:
            score = discriminator(generator(x))
            criterion(score, y).backward(retain_graph=True)
            d_opt.step()  # warning: stale-graph
            criterion(score, -y).backward()
            g_opt.step()
    """,
    "two networks in the right order": """
        g_opt, d_opt = torch.optim.Adam(generator.parameters()), torch.optim.Adam(discriminator.parameters())
        for x, y in loader:
            fake = generator(x)
            criterion(discriminator(fake.detach()), y).backward()
            d_opt.step()
            criterion(discriminator(fake), -y).backward()
            g_opt.step()
    """,
}


@pytest.mark.parametrize("name", FRAGMENTS)
def test_fragments(name, tmp_path):
    assert_confirmed(program(DEFINITIONS, FRAGMENTS[name]))
    assert_marks(tmp_path, program(FRAGMENTS[name]))
