"""From a pasted PyTorch error to what it means, and to the project's writes that could have caused it."""

from gradguard.explain.answer import explain_error
from gradguard.explain.message import read_error

__all__ = ["explain_error", "read_error"]
