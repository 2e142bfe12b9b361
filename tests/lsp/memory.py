"""Measures the server's resident memory while a file of a project is edited. Linux only.

python -m tests.lsp.memory PROJECT FILE [--edits 5000] [--check-workspace]
"""

import argparse
import asyncio
import re
from pathlib import Path

from tests.lsp.editor import Editor
from tests.lsp.samples import GATE


def report(editor, when):
    status = Path(f"/proc/{editor.client._server.pid}/status").read_text()
    now, peak = (int(re.search(rf"{field}:\s*(\d+)", status)[1]) // 1024 for field in ("VmRSS", "VmHWM"))
    print(f"{when}: {now} MiB (peak {peak})", flush=True)


async def measure(project, file, edits, check_workspace):
    editor = await Editor.start(project)
    buffer = editor.open(project / file, (project / file).read_text("utf-8") + GATE)
    await editor.squiggles(buffer)
    report(editor, "first squiggle")
    if check_workspace:
        report(editor, f"workspace checked, {await editor.command('gradguard.check')}")
    write = "gate += x"
    for count in range(1, edits + 1):
        # Never the same text twice, and every third one is half typed.
        old, write = write, ("gate += {}", "gate = gate + {}", "gate += ({}")[count % 3].format(count)
        start = buffer.text.rindex(old)
        editor.splice(buffer, (start, start + len(old), write))
        await editor.squiggles(buffer)
        editor.published.clear()
        if count % max(edits // 5, 1) == 0:
            report(editor, f"{count} edits")
    await editor.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("project", type=Path)
    parser.add_argument("file", help="relative to the project")
    parser.add_argument("--edits", type=int, default=5000)
    parser.add_argument("--check-workspace", action="store_true", help="check every file first")
    args = parser.parse_args()
    asyncio.run(measure(args.project.resolve(), args.file, args.edits, args.check_workspace))
