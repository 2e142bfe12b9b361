"""Generates the table of operations by probing real PyTorch. See docs/operations.md."""
