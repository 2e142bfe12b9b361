"""The shadow tape: PyTorch's version check, over abstract tensors."""
