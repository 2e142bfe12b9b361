import threading

import gradguard
import pytest
import torch


def fail():
    y = torch.ones(3, requires_grad=True).exp()
    y += 1
    y.sum().backward()


def test_tells_the_story_and_lets_the_error_through(capsys):
    with pytest.raises(RuntimeError, match="modified by an inplace operation") as raised, gradguard.watch():
        fail()
    assert not [entry for entry in raised.traceback if "gradguard.runtime" in entry.frame.f_globals["__name__"]]
    assert "by `add_`\n      y += 1\n" in capsys.readouterr().err


def test_leaves_nothing_behind(capsys):
    def state():
        owners = (torch.autograd.Variable, torch.autograd.function.FunctionCtx, torch.nn.MultiheadAttention)
        return [dict(vars(owner)) for owner in (*owners, threading.Thread)], torch._C._len_torch_function_stack()

    before = state()
    with gradguard.watch(), gradguard.watch():
        assert state() != before
    assert state() == before
    with pytest.raises(RuntimeError):
        fail()
    assert capsys.readouterr().err == ""


def test_one_cell_after_another(capsys):
    with gradguard.watch():
        y = torch.ones(3, requires_grad=True).exp()
        y.mul_(2)
    with pytest.raises(RuntimeError), gradguard.watch():
        y.sum().backward()
    story = capsys.readouterr().err
    assert "by `exp`" in story
    assert "written before" in story


def test_a_release_that_is_too_old_is_refused(run, monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("1.13.1"))
    outcome = run("print('ran')")
    assert (outcome.status, outcome.stdout) == (2, "")
    assert outcome.stderr == "gradguard: watching needs torch 2.3 or later, not 1.13.1\n"
