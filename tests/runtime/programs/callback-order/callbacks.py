import torch


def add_noise(run):
    run.batch += 0.01 * torch.randn_like(run.batch)


def track_loss(run):
    run.smoothed.mul_(0.9).add_(run.loss.detach(), alpha=0.1)


def clip_gradients(run):
    for parameter in run.model.parameters():
        parameter.grad.clamp_(-0.5, 0.5)


@torch.no_grad()
def decay_weights(run):
    run.model.project.weight.mul_(0.999)


@torch.no_grad()
def renormalise_prototypes(run):
    weight = run.model.prototypes.weight
    weight.div_(weight.norm(dim=1, keepdim=True))
