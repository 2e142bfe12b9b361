"""PyTorch: its tensors, layers, optimizers and loaders, over the shadow tape."""
