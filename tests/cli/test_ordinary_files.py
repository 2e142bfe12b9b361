"""Files as people save them give the findings of a clean file, and a fix keeps every other byte."""

import json

import pytest

from tests.cli.support import BUG, markdown, notebook

PROGRAM = """\
# café
import torch

def main():
    x = torch.ones(3, requires_grad=True)
    y = x.sigmoid()
    é = "é"; y += 1  # é
    y.sum().backward()

main()
"""
SAVED_AS = {
    "clean.py": PROGRAM.encode(),
    "crlf.py": PROGRAM.replace("\n", "\r\n").encode(),
    "cr.py": PROGRAM.replace("\n", "\r").encode(),
    "mixed.py": PROGRAM.replace("\n", "\r\n", 4).encode(),
    "bom.py": PROGRAM.encode("utf-8-sig"),
    "latin.py": PROGRAM.replace("# café", "# -*- coding: latin-1 -*-").encode("latin-1"),
    "latin_cr.py": PROGRAM.replace("# café", "# coding: latin-1").replace("\n", "\r").encode("latin-1"),
    "gbk.py": PROGRAM.replace("# café", "# coding: gbk").replace("# é", "# 试验").encode("gbk"),
    "form_feed.py": PROGRAM.replace("\n\n", "\n\f\n").replace("# café", "# a\u2028b\x85c\x1cd").encode(),
    "no_final_newline.py": PROGRAM.rstrip().encode(),
    "试验/my model (1).py": PROGRAM.encode(),
    "tabs.py": PROGRAM.replace("    ", "\t").encode(),
}

SETUP, WRITE = BUG.partition("y += 1")[0], "y += 1  # é\ny.sum().backward()"
CELLS = (markdown("# y += 2 é"), "!pip install -q torch\n%cd /content", SETUP, "%%bash\nls -l", "%%time\n" + WRITE)
COLAB = json.loads(notebook(*CELLS)) | {"metadata": {"colab": {"provenance": []}, "accelerator": "GPU"}}
KAGGLE = {"metadata": {}, "cells": [cell | {"source": "".join(cell["source"])} for cell in COLAB["cells"]]}
NOTEBOOKS = {
    "jupyter.ipynb": notebook(*CELLS).encode(),
    "windows.ipynb": notebook(*CELLS).replace("\n", "\r\n").encode("utf-8-sig"),
    "pasted_crlf.ipynb": notebook(*CELLS[:-1], CELLS[-1].replace("\n", "\r\n")).encode(),
    "colab.ipynb": json.dumps(COLAB, indent=2).replace("/", "\\/").encode(),
    "kaggle.ipynb": json.dumps(KAGGLE, separators=(",", ":")).encode(),
}


def test_scripts_give_the_same_finding(folder):
    folder.write(SAVED_AS)
    findings = folder.findings()
    assert len({finding["message"] for finding in findings}) == 1
    spans = [(found["path"], found["line"], found["column"], found["end_column"]) for found in findings]
    assert spans == [(name, 7, 11, 17) if name == "tabs.py" else (name, 7, 14, 20) for name in sorted(SAVED_AS)]


def test_notebooks_give_the_same_finding_by_cell(folder):
    folder.write(NOTEBOOKS)
    findings = folder.findings()
    assert [finding["path"] for finding in findings] == sorted(NOTEBOOKS)
    for finding in findings:
        assert (finding["cell"], finding["line"], finding["column"]) == (5, 2, 1)
        places = {related["role"]: (related["cell"], related["line"]) for related in finding["related"]}
        assert (places["saved"], places["backward"]) == ((3, 4), (5, 3))


@pytest.mark.parametrize("files", [SAVED_AS, NOTEBOOKS], ids=["scripts", "notebooks"])
def test_a_fix_keeps_every_other_byte(folder, files):
    folder.write(files)
    assert folder.check("--fix").returncode == 0
    for name, before in files.items():
        assert folder.read(name) == before.replace(b"y += 1", b"y = y + 1"), name


def test_a_broken_cell_spoils_no_other(folder):
    folder.write({"a.ipynb": notebook(SETUP, "ok = 1\nfor x in", "await work()\n%time y += 1", "y.sum().backward()")})
    done = folder.check("--format", "concise")
    broken, finding = done.stdout.splitlines()
    assert broken.startswith("a.ipynb:cell 2:2:9: error[invalid-syntax]")
    assert finding.startswith("a.ipynb:cell 3:2:7: error[saved-modified]")
    assert "1 cell skipped" in done.stderr


def test_empty_files_and_notebooks_in_other_languages_are_clean(folder):
    in_r = json.loads(notebook("x <- function() {}")) | {"metadata": {"kernelspec": {"language": "R"}}}
    folder.write({"a.py": "", "b.ipynb": "", "c.ipynb": json.dumps(in_r), "d.py": 'x = "\\d" is 1if 1 else 2\n'})
    done = folder.check(env={"PYTHONWARNINGS": "error"})
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (0, "", 1)
    assert done.stderr.startswith("Checked 4 files")


def test_a_terminal_that_cannot_show_a_name_still_gets_the_finding(folder):
    folder.write({"试验/a.py": PROGRAM})
    assert "\\u8bd5\\u9a8c/a.py:7:14" in folder.check(env={"PYTHONIOENCODING": "ascii"}).stdout
