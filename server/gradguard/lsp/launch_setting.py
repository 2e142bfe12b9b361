"""Adds a script to the `launches` setting, and leaves the cursor where its arguments go."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types

from gradguard.lsp.session import Session
from gradguard.lsp.text import Text
from gradguard.lsp.worker import Priority
from gradguard.source.launch import SETTING, command_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TABLE = "[tool.gradguard]"


async def add_launch(ls: Session, script: Path) -> None:
    projects = ls.checker.projects
    folder = await ls.ask(Priority.REQUEST, lambda: projects.workspace(script).settings.folder) or script.parent
    path, launch = folder / "pyproject.toml", command_text(script, (), folder)
    entry = json.dumps(launch, ensure_ascii=False)
    uri = ls.setup.uri_of(path)
    try:
        text = Text(uri, None, path.read_bytes().decode("utf-8-sig") if path.exists() else "")
        offset, new = next(each for each in _insertions(text, entry) if _adds(text.content, *each, launch))
    except (OSError, ValueError, StopIteration):
        advice = f"gradguard could not edit {path}. Under {TABLE}, add {entry} and its arguments to the list {SETTING}."
        ls.window_show_message(types.ShowMessageParams(types.MessageType.Warning, advice))
        return
    at = text.position_at(offset, ls.codec)
    edits = [types.TextEdit(types.Range(at, at), new)]
    edit = types.WorkspaceEdit(changes={uri: edits})
    if not path.exists():
        filling = types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(uri), edits)
        edit = types.WorkspaceEdit(document_changes=[types.CreateFile(uri), filling])
    applied = await ls.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit))
    if applied.applied and ls.can("window.show_document.support"):
        edited = Text(uri, None, text.content[:offset] + new)
        cursor = edited.position_at(edited.content.rindex('"'), ls.codec)
        show = types.ShowDocumentParams(uri, take_focus=True, selection=types.Range(cursor, cursor))
        await ls.window_show_document_async(show)


def _insertions(text: Text, entry: str) -> Iterator[tuple[int, str]]:
    """Where the entry might go, and with what around it: into the list, into the table, or into a new table."""
    content, line_end = text.content, text.line_end
    for opening in re.finditer(rf"\b{SETTING}[\"']?\s*=\s*\[(?=(\s*\n[ \t]*)?)", content):
        yield opening.end(), f"{opening[1]}{entry}," if opening[1] else f"{entry}, "
    setting = f"{SETTING} = [{entry}]"
    for header in re.finditer(rf"{re.escape(TABLE)}[^\r\n]*", content):
        yield header.end(), line_end + setting
    gap = line_end * (2 - content.endswith("\n")) if content else ""
    yield len(content), f"{gap}{TABLE}{line_end}{setting}{line_end}"


def _adds(content: str, offset: int, new: str, launch: str) -> bool:
    """Whether the insertion adds the launch and changes nothing else."""
    try:
        before, after = tomllib.loads(content), tomllib.loads(content[:offset] + new + content[offset:])
        before.setdefault("tool", {}).setdefault("gradguard", {}).setdefault(SETTING, []).insert(0, launch)
    except (ValueError, AttributeError):
        return False
    return before == after
