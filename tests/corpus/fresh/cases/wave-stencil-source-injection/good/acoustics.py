import torch


class Medium(torch.nn.Module):
    def __init__(self, cells, dt=0.3):
        super().__init__()
        self.speed = torch.nn.Parameter(torch.ones(cells))
        self.damping = torch.nn.Parameter(torch.full((cells,), 0.01))
        self.dt = dt

    def forward(self, wavelet, source, receiver):
        before, now = torch.zeros_like(self.speed), torch.zeros_like(self.speed)
        trace = torch.zeros(len(wavelet))
        for t, push in enumerate(wavelet):
            bend = now.roll(1) - 2 * now + now.roll(-1)
            after = 2 * now - before - self.damping * now + (self.speed * self.dt) ** 2 * bend
            after[source] += push
            before, now = now, after
            trace[t] = now[receiver]
        return trace
