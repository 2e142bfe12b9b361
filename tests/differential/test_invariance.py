"""What the user calls things, and how the code is laid out, changes no verdict."""

import ast
import builtins
from random import Random

import pytest

from tests.analysis.support import project
from tests.differential.sampling import draw

# Each of these sways a guess somewhere, if names are all that there is to go by.
LOADED = ["evaluate", "retrieval_score", "mask", "num_steps", "optimizer", "model", "loss", "init", "config", "detach"]
FILES = ["inference.py", "dataset.py", "train.py", "utils/metrics.py"]
REMARKS = ["# loss.backward()", "# with torch.no_grad():", '# if __name__ == "__main__":', "# import torch", "# é"]


def renamed(text, random):
    tree = ast.parse(text)
    nodes = list(ast.walk(tree))
    defined = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own |= {node.name for node in defined}
    own -= {node.arg for node in nodes if isinstance(node, ast.keyword)} | set(dir(builtins))
    names = {name: random.choice(LOADED) + str(number) for number, name in enumerate(sorted(own))}
    for node in nodes:
        for field in {ast.Name: ["id"], ast.arg: ["arg"]}.get(type(node), ["name"] * (node in defined)):
            setattr(node, field, names.get(getattr(node, field), getattr(node, field)))
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [names.get(name, name) for name in node.names]
    return ast.unparse(tree)


def laid_out(text, random):
    lines = ['"""Call `loss.backward()` under `torch.no_grad()`."""']
    for line in text.splitlines():
        code = line.lstrip(" ")
        lines += [random.choice([*REMARKS, ""])] * (random.random() < 0.3)
        lines.append("\t" * ((len(line) - len(code)) // 4) + code + "  " + random.choice([*REMARKS, ""]))
    return "\n".join(lines)


def verdicts(root, name, text):
    """Each finding, with the number of its statement."""
    statements = sorted({node.lineno for node in ast.walk(ast.parse(text)) if isinstance(node, ast.stmt)})
    findings = project(root, {name: text}).check(root / name).findings
    return sorted((sum(line >= it.place.line for line in statements), it.severity, it.rule) for it in findings)


@pytest.mark.parametrize("seed", range(3))
def test_names_comments_and_layout_change_no_verdict(seed, tmp_path):
    random, found = Random(seed), 0
    for number, text in enumerate(draw(20, f"names/{seed}")):
        changed = laid_out(renamed(text, random), random)
        before = verdicts(tmp_path / f"a{number}", "main.py", ast.unparse(ast.parse(text)))
        assert verdicts(tmp_path / f"b{number}", random.choice(FILES), changed) == before, changed
        found += bool(before)
    assert found > 4
