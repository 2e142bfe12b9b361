"""From a pasted PyTorch error to what it means, and to the project's writes that could have caused it."""

from gradguard.explain.answer import NOT_RECOGNISED, explain_error, explanation
from gradguard.explain.message import read_error
from gradguard.explain.search import Search

__all__ = ["NOT_RECOGNISED", "Search", "explain_error", "explanation", "read_error"]
