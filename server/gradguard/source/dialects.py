"""Tells a mistake from code that was written for another version of Python."""

from __future__ import annotations

import re
import sys

# Each pattern is tried only on a line that the running Python has already refused.
_NEWER = (
    ((3, 11), "`except*`", r"^\s*except\s*\*"),
    ((3, 11), "`*` in a subscript or an annotation", r"\w\[(?:[^\]]*,)?\s*\*\w|\*\w+\s*:\s*\*\w"),
    ((3, 13), "a default for a type parameter", r"^\s*(?:async\s+)?(?:def|class|type)\s+\w+\s*\[[^\]]*="),
    ((3, 12), "a list of type parameters", r"^\s*(?:async\s+)?(?:def|class)\s+\w+\s*\["),
    ((3, 12), "the `type` statement", r"^\s*type\s+\w+\s*[=\[]"),
    (
        (3, 12),
        "a repeated quote, a backslash or a line break in an f-string's braces",
        r"""(?i)\b(?:r?f|fr)(["'])(?:(?!\1).)*\{(?:(?!\1)[^}])*(?:\1.*\1.*\}.*\1|\\.*\}|(?<=\{)\s*$)""",
    ),
    ((3, 14), "a template string", r"""(?i)^(?:[^"']|"[^"]*"|'[^']*')*?\b(?:r?t|tr)["']"""),
    (
        (3, 14),
        "`except` with several types and no parentheses",
        r"^\s*except\s+[\w.]+(?:\s*,\s*[\w.]*[A-Z][\w.]*)+\s*:",
    ),
    ((3, 15), "a lazy import", r"^\s*lazy\s+(?:import|from)\s"),
)
_PYTHON_2_MESSAGES = ("Missing parentheses in call to", "leading zeros in decimal")
_PYTHON_2 = r"""^\s*(?:except\s.*,\s*[a-z_]+\s*:|raise\s+[\w.]+\s*,|print\s+["'\w])|\s<>\s|\bur["']|\b\d+L\b"""
_LONGEST_LINE = 400  # bounds the patterns' backtracking


def explain_syntax_error(message: str, line: str) -> str:
    line = line[:_LONGEST_LINE]
    running = sys.version_info[:2]
    for (major, minor), what, pattern in _NEWER:
        if running < (major, minor) and re.search(pattern, line):
            return (
                f"{what} needs Python {major}.{minor}, which is newer than the Python {running[0]}.{running[1]}"
                f" that runs gradguard; install gradguard under {major}.{minor} or later"
            )
    if message.startswith(_PYTHON_2_MESSAGES) or re.search(_PYTHON_2, line):
        return f"this looks like Python 2, which gradguard does not read: {message}"
    return message
