from pathlib import Path

import pytest
from gradguard.source.notebooks import Notebook
from gradguard.source.text import Place

PATH = Path("a.ipynb")


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("!pip install torch \\\n  numpy\nx = 1", "pass\n\nx = 1"),
        ("if x:\n    !echo (it's\n    %cd ..\ny = 1", "if x:\n    pass\n    pass\ny = 1"),
        ("pip install torch", "pass"),
        ("torch.relu??\n?x", "pass\npass"),
        ("files = !ls\na, b = %env", "files = get_ipython()\na, b = get_ipython()"),
        ("%time y += 1", "0;    y += 1"),
        ("z = %time f(x)", "z =       f(x)"),
        ("%time for x in y: pass\n%timeit -n 3 f()", "pass\npass"),
        ("# note\n%%time\nx = 1", "\n\nx = 1"),
        ("%%bash\nls -l\necho (", "\n\n"),
        ('d["k"] = !ls\nn: int = %env A', 'd["k"] = get_ipython()\nn: int = get_ipython()'),
        ("d['=', f(a=1)].x = %time g()", "d['=', f(a=1)].x =       g()"),
        ("time y += 1", "0;   y += 1"),
        ("timeit -n 3 f()\nwhos Tensor\nrmdir old\nmamba install x", "pass\npass\npass\npass"),
        (">>> if x:\n...     y = 1\n...\n>>> !ls", "if True:\n    if x:\n        y = 1\n   \n    pass"),
        (">>> y\ntensor(1., grad_fn=<Add>)\n>>> z", "if True:\n    y\n\n    z"),
        (">>> y = 1\nz = 2", "if True:\n    y = 1\nz = 2"),
        ("In [1]: f(1,\n   ...:   2)\nOut[1]: <a>", "if True:\n        f(1,\n          2)\n"),
        ("x = 1\r\ny = 2\r", "x = 1\ny = 2\n"),
    ],
)
def test_magics_give_way_to_python_on_the_same_lines(cell, python):
    notebook = Notebook(PATH, [cell])
    assert (notebook.text, notebook.errors) == (python + "\n", [])


@pytest.mark.parametrize(
    "cell",
    [
        "x = (1\n  % 2\n  != 3)",
        "x = 1 \\\n  % 2",
        "s = '''\n!ls\n%cd\n'''",
        "x = '(' # (\ny = 1  # why?",
        "run = env if cat else ls\nrun -= 1\ncat /= 2\nenv or exit()",
        "await work()",
        "print('a = %d' % x)\nx %= 2\ny = x != 1",
        "time % 60\nconfig = save = 1\nload (x)\nreset [0]",
        "s = '''\n>>> x\n'''",
    ],
)
def test_python_that_resembles_a_magic_stays(cell):
    assert Notebook(PATH, [cell + "\n!ls"]).text == cell + "\npass\n"


def test_lines_map_both_ways_past_indented_and_broken_cells():
    cells = ["a = 1\n", "", "  b = 2\n  c = 3", "ok = 1\nd = (\n", "e = 5"]
    notebook = Notebook(PATH, cells)
    assert len(notebook.parse().body) == 3
    assert [notebook.to_cell(error.line) for error in notebook.errors] == [(3, 2)]
    for cell, text in enumerate(cells):
        for number, line in enumerate(text.split("\n"), 1):
            joined = notebook.from_cell(cell, number)
            assert notebook.to_cell(joined) == (cell, number)
            assert notebook.lines[joined - 1] == ("" if cell == 3 else line)


@pytest.mark.parametrize(
    ("span", "text", "possible"),
    [
        ((1, 1, 1, 2), "b", True),
        ((3, 9, 3, 11), "= y +", True),
        ((3, 7, 3, 7), "with f():\n    ", False),
        ((1, 1, 3, 1), "", False),
        ((4, 1, 5, 2), "", False),
        ((4, 1, 5, 1), "", True),
    ],
)
def test_an_edit_stays_in_its_cell_and_off_magics(span, text, possible):
    notebook = Notebook(PATH, ["a = 1\n!ls\n%time y += 1\nz = 1", "w = 2"])
    assert notebook.can_edit(Place(PATH, *span), text) is possible
