import torch


class Pendulum:
    __slots__ = ("angle", "clock", "speed")

    def __init__(self, count):
        self.angle, self.speed, self.clock = torch.rand(count), torch.zeros(count), 0

    def reset(self):
        self.clock = 0
        self.angle = torch.rand_like(self.angle)
        return self.observe()

    def observe(self):
        return torch.stack([self.angle.cos(), self.angle.sin(), self.speed], dim=-1)

    def step(self, torque):
        self.clock += 1
        self.speed = self.speed + 0.05 * (torque - 9.8 * self.angle.sin())
        self.angle = self.angle + 0.05 * self.speed
        return self.observe(), self.angle.square().mean(), self.clock >= 4
