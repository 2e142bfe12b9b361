from torch import autograd


def r1_penalty(scores, images):
    (slope,) = autograd.grad(outputs=scores.sum(), inputs=images, create_graph=True)
    return slope.flatten(1).square().sum(1).mean()
