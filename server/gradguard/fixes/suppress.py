"""The comment that hides a finding."""

from __future__ import annotations

import contextlib
import io
import re
import tokenize

from gradguard.analysis import Workspace
from gradguard.fixes.fix import Edit, Fix
from gradguard.rules.finding import Finding
from gradguard.source.text import Place

_LIST_END = re.compile(r"#\s*gradguard:\s*ignore\s*\[[^\]]*[^\]\s,](?=[\s,]*\])")


def suppression_for(workspace: Workspace, finding: Finding) -> Fix:
    """Not marked safe: the fault stays."""
    source = workspace.source(finding.place.path)
    line, comment = finding.place.line, None
    # A line that ends in a backslash or inside a string cannot take a comment.
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(source.text).readline):
            if token.type in (tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE) and token.start[0] >= line:
                line, comment = token.start[0], token if token.type == tokenize.COMMENT else None
                break
    column, text = len(source.lines[line - 1].rstrip()) + 1, f"  # gradguard: ignore[{finding.rule}]"
    if comment and (listed := _LIST_END.search(comment.string)):
        column, text = comment.start[1] + listed.end() + 1, f", {finding.rule}"
    edit = Edit(Place(source.path, line, column, line, column), text)
    return Fix(f"Suppress {finding.rule} on this line", False, "The code is unchanged.", (edit,))
