import torch
from torch import nn


class Options:
    critic_steps = 2
    generator_steps = 3
    iterations = 2


def stack(last):
    net = nn.Sequential()
    net.add_module("head", nn.Conv2d(3, 4, 3, padding=1))
    net.add_module("act", nn.LeakyReLU(0.2, inplace=True))
    net.add_module("tail", nn.Conv2d(4, last, 3, padding=1))
    return net


def train_scale(critic, generator, real, opt):
    critic_opt = torch.optim.Adam(critic.parameters(), betas=(0.5, 0.999))
    generator_opt = torch.optim.Adam(generator.parameters(), betas=(0.5, 0.999))
    for _ in range(opt.iterations):
        for j in range(opt.critic_steps):
            critic.zero_grad()
            noise = torch.randn_like(real)
            fake = generator(noise)
            (critic(fake.detach()).mean() - critic(real).mean()).backward()
            critic_opt.step()
        for j in range(opt.generator_steps):
            generator.zero_grad()
            if j > 0:
                fake = generator(noise)
            (-critic(fake).mean()).backward(retain_graph=True)
            generator_opt.step()


train_scale(stack(1), stack(3), torch.rand(1, 3, 6, 6), Options())
