import torch


class Resolution(torch.nn.Module):
    def __init__(self, size, hop):
        super().__init__()
        self.size, self.hop = size, hop
        self.register_buffer("window", torch.hann_window(size))

    def magnitude(self, wave):
        bins = torch.view_as_real(torch.stft(wave, self.size, self.hop, window=self.window, return_complex=True))
        power = bins[..., 0] ** 2 + bins[..., 1] ** 2
        power[power < 1e-8] = 1e-8
        level = torch.sqrt(power)
        return level.transpose(2, 1)

    def forward(self, made, real):
        made, real = map(self.magnitude, (made, real))
        return torch.norm(real - made, p="fro") / torch.norm(real, p="fro") + (made.log() - real.log()).abs().mean()


class MultiResolution(torch.nn.Module):
    def __init__(self, sizes=(16, 32), hops=(4, 8)):
        super().__init__()
        self.parts = torch.nn.ModuleList()
        for size, hop in zip(sizes, hops):
            self.parts += [Resolution(size, hop)]

    def forward(self, made, real):
        total = 0.0
        for part in self.parts:
            total += part(made, real)
        total /= len(self.parts)
        return total
