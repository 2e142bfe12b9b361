#!/usr/bin/env python3
"""Ask real PyTorch what a program does to autograd. Needs torch.

    oracle.py verdict DIR    run DIR/main.py; print what went wrong, and where, as JSON
    oracle.py label CASE...  write CASE/truth.json after checking that bad/ fails and good/ runs
    oracle.py digest DIR [--snapshots]
                             print each backward's loss and gradient norm; with --snapshots every
                             saved tensor is copied, which gives the gradients the author meant

Blind spots: an uncounted write before the save, and `.data = other` on a non-leaf, read as clean.
"""

from __future__ import annotations

import ast
import contextlib
import io
import json
import os
import random
import runpy
import sys
import traceback
import warnings
import weakref
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import numpy
import torch
import torch._dynamo  # optimizers import it lazily; loaded once here, not in every fork

KINDS = {
    "modified by an inplace operation": "saved-modified",
    "leaf Variable that requires grad": "leaf-write",
    "is a view and": "forbidden-view",
    "view was created in": "forbidden-view",
    "backward through the graph a second time": "freed-graph",
    "refers to a single memory location": "overlap",
    "refer to a single memory location": "overlap",
    "functions with out=": "out-argument",
    "nference tensor": "inference-tensor",
}
Place = tuple[str, int]


def run_main(folder: Path) -> None:
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    sys.argv = ["main.py"]
    sys.dont_write_bytecode = True
    random.seed(0)
    numpy.random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(io.StringIO()):
        runpy.run_path(str(folder / "main.py"), run_name="__main__")


def forked(job: Callable[[], Any]) -> Any:
    """Run a job in a child process, so that no program sees another's modules."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.write(writer, json.dumps(job()).encode())
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        answer = pipe.read()
    os.waitpid(pid, 0)
    return json.loads(answer)


def statement(folder: Path, place: Place) -> dict[str, Any]:
    """The lines of the simple statement that holds a place."""
    name, line = place
    spans = [
        (node.lineno, node.end_lineno)
        for node in ast.walk(ast.parse(Path(name).read_bytes()))
        if isinstance(node, ast.stmt) and not hasattr(node, "body") and node.lineno <= line <= (node.end_lineno or 0)
    ]
    first, last = spans[0] if spans else (line, line)
    return {"path": Path(name).relative_to(folder).as_posix(), "first": first, "last": last}


def plain_run(folder: Path) -> dict[str, Any]:
    try:
        run_main(folder)
    except Exception as error:
        message = str(error).split("\n")[0]
        kind = next((kind for text, kind in KINDS.items() if text in str(error)), "unrelated")
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(str(folder))]
        at = [statement(folder, (f.filename, f.lineno or 0)) for f in frames[-1:]]
        return {"kind": kind, "message": f"{type(error).__name__}: {message[:220]}", "at": at}
    return {"kind": "clean"}


class Saved:
    """One tensor that autograd kept for backward, and the lines that changed it afterwards."""

    def __init__(self, tensor: torch.Tensor, place: Place | None, watch_values: bool) -> None:
        # A leaf is kept as itself, so that `leaf.data = other` shows; an output would form a cycle.
        self.tensor, self.place = tensor if tensor.is_leaf else tensor.detach(), place
        self.version = tensor._version
        self.values = tensor.detach().clone() if watch_values else None
        self.writes: list[tuple[Place, bool]] = []

    def look(self, place: Place) -> None:
        counted = self.tensor._version != self.version
        hidden = not counted and self.values is not None and not same(self.tensor, self.values)
        if counted or hidden:
            self.writes.append((place, counted))
            self.version = self.tensor._version
            if self.values is not None:
                self.values = self.tensor.detach().clone()


def same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and bool(((a == b) | (a != a)).all())


def traced_run(folder: Path) -> list[dict[str, Any]]:
    """Every (save, write) pair that a backward ran into."""
    live: weakref.WeakSet[Saved] = weakref.WeakSet()
    conflicts: set[tuple[Place | None, Place, bool]] = set()
    here: Place | None = None

    def ours(frame: FrameType | None) -> FrameType | None:
        while frame and not frame.f_code.co_filename.startswith(str(folder)):
            frame = frame.f_back
        return frame

    def look() -> None:
        if here:
            for saved in list(live):
                saved.look(here)

    def trace(frame: FrameType, event: str, _: object) -> Any:
        nonlocal here
        if not frame.f_code.co_filename.startswith(str(folder)):
            return None
        look()
        current = ours(frame.f_back) if event == "return" else frame
        here = (current.f_code.co_filename, current.f_lineno) if current else None
        return trace

    def pack(tensor: torch.Tensor) -> Saved:
        # Norm layers update their running statistics uncounted, and training never reads them back.
        statistics = sys._getframe(1).f_code.co_name in ("batch_norm", "instance_norm")
        saved = Saved(tensor, here, tensor.layout == torch.strided and not statistics)
        live.add(saved)
        return saved

    def unpack(saved: Saved) -> torch.Tensor:
        if here:
            saved.look(here)
        conflicts.update((saved.place, place, counted) for place, counted in saved.writes)
        return saved.tensor

    sys.settrace(trace)
    with contextlib.suppress(Exception), torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        run_main(folder)
    sys.settrace(None)
    return [
        {"saved": save and statement(folder, save), "write": statement(folder, write), "counted": counted}
        for save, write, counted in sorted(conflicts, key=str)
    ]


def unique(places: list[Any]) -> list[Any]:
    return [place for i, place in enumerate(places) if place and place not in places[:i]]


def verdict(folder: Path) -> dict[str, Any]:
    result: dict[str, Any] = forked(lambda: plain_run(folder))
    if result["kind"] not in ("clean", "saved-modified"):
        return result
    loud = result["kind"] == "saved-modified"
    conflicts = [c for c in forked(lambda: traced_run(folder)) if c["counted"] == loud]
    if conflicts or loud:
        result["kind"] = "saved-modified" if loud else "silent-write"
        result["at"] = unique([c["write"] for c in conflicts])
        result["saved"] = unique([c["saved"] for c in conflicts])
    return result


def digest(folder: Path, snapshots: bool) -> list[list[float]] | None:
    steps: list[list[float]] = []
    backward, grad = torch.autograd.backward, torch.autograd.grad

    def recording(tensors: Any, *args: Any, **kwargs: Any) -> None:
        roots = [tensors] if isinstance(tensors, torch.Tensor) else list(tensors)
        backward(tensors, *args, **kwargs)
        seen, todo, norm = set(), [root.grad_fn for root in roots], 0.0
        while todo:
            node = todo.pop()
            if node is None or node in seen:
                continue
            seen.add(node)
            todo += [child for child, _ in node.next_functions]
            if hasattr(node, "variable") and node.variable.grad is not None:
                norm += float(node.variable.grad.detach().abs().sum())
        steps.append([float(sum(root.detach().sum() for root in roots)), norm])

    def recording_grad(*args: Any, **kwargs: Any) -> Any:
        gradients = grad(*args, **kwargs)
        steps.append([0.0, float(sum(g.detach().abs().sum() for g in gradients if g is not None))])
        return gradients

    torch.autograd.backward, torch.autograd.grad = recording, recording_grad
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t)
    try:
        with hooks if snapshots else contextlib.nullcontext():
            run_main(folder)
    except Exception:
        return None
    return steps


def label(case: Path) -> bool:
    bad, good = verdict(case / "bad"), verdict(case / "good")
    if bad["kind"] in ("clean", "unrelated") or not bad["at"] or good["kind"] != "clean":
        print(f"{case.name}: NOT A CASE\n  bad: {bad}\n  good: {good}")
        return False
    (case / "truth.json").write_text(json.dumps({"torch": torch.__version__, **bad}, indent=1) + "\n")
    print(f"{case.name}: {bad['kind']} at", ", ".join(f"{p['path']}:{p['first']}" for p in bad["at"]))
    return True


def main() -> int:
    verb, *rest = sys.argv[1:] or [""]
    folders = [Path(word).resolve() for word in rest if not word.startswith("--")]
    if verb == "verdict":
        print(json.dumps(verdict(folders[0])))
    elif verb == "digest":
        print(json.dumps(forked(lambda: digest(folders[0], "--snapshots" in rest))))
    elif verb == "label":
        labelled = [label(case) for case in folders]
        return 0 if all(labelled) else 1
    else:
        print(__doc__)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
