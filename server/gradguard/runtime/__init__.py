"""Watches a running program, to name the write behind PyTorch's error. The only room that imports torch.

PyTorch keeps its own version check and raises its own error: nothing here uses saved-tensor hooks.
`launch`, `stacks` and `report` must load no torch, so that a script can set variables before it imports it.
"""
