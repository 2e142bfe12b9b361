import json
import subprocess
import sys
from pathlib import Path

import pytest
from gradguard.libraries import table
from gradguard.libraries.facts import Behaviour

RELU = "torch.nn.functional.relu"


def leaves(tree):
    return [it for case in (*tree["cases"].values(), tree["else"]) for it in leaves(case)] if "on" in tree else [tree]


@pytest.mark.parametrize(("kind", "names"), [("operations", table.operation_names), ("layers", table.layer_names)])
def test_reading_by_line_agrees_with_reading_the_whole_file(kind, names):
    whole = json.loads(Path(table.__file__).with_name(f"{kind}.json").read_text())
    assert names() == whole.keys()
    assert all(table.row(kind, name) == row for name, row in whole.items() if "like" not in row)


@pytest.mark.parametrize(("kind", "names"), [("operations", table.operation_names), ("layers", table.layer_names)])
def test_facts_name_only_slots_state_and_results_that_exist(kind, names):
    for name in names():
        operation = table.operation(name) or table.layer(name).forward
        assert isinstance(operation.behaviour(lambda slot: None), Behaviour)
        row = table.row(kind, name)
        known = {*operation.signature.keywords.values(), *row.get("state", ())}
        for leaf in leaves(row["does"]):
            results, saves = leaf.get("results", [{}]), leaf.get("saves", [])
            named = {*leaf.get("grad_from", ()), *leaf.get("writes", ()), *(it["what"] for it in saves)}
            named |= {it["alias_of"] for it in results if "alias" in it}
            named |= {slot for it in saves for slot in it.get("if_grad", ())}
            assert named <= known | set(range(len(results))), name


def test_unknown_names():
    assert table.operation("torch.no_such_thing") is None
    assert table.layer("Sequential") is None


@pytest.mark.parametrize("inplace", [None, "other"])
def test_an_unknown_or_unseen_feature_keeps_only_what_all_cases_agree_on(inplace):
    relu = table.operation(RELU).behaviour(lambda slot: inplace)
    assert relu.writes == ()
    assert not relu.results[0].alias_sure
    assert [(it.what, it.sure) for it in relu.saves] == [(0, True)]
    silu = table.operation("torch.nn.functional.silu").behaviour(lambda slot: inplace)
    assert [(it.what, it.sure) for it in silu.saves] == [("input", False)]


@pytest.mark.parametrize(("name", "expected"), [("torch.add", []), (RELU, ["inplace"])])
def test_asks_only_for_features_that_matter(name, expected):
    asked = []
    assert table.operation(name).behaviour(asked.append) is table.operation(name).behaviour(lambda slot: None)
    assert asked == expected


def test_overloads_share_slots():
    signature = table.operation("Tensor.max").signature
    assert signature.slots == ("input", "other", "keepdim")
    assert signature.keywords["dim"] == signature.keywords["axis"] == "other"
    assert table.operation("Tensor.view").signature.variadic == "size"
    assert "dtype" not in table.operation("torch.randint").signature.defaults


def test_layer():
    norm = table.layer("BatchNorm2d")
    assert norm.bases == ("_BatchNorm", "_NormBase", "Module")
    assert norm.constructor.defaults["affine"] is True
    assert table.State("running_mean", False, "float", 1, ("track_running_stats",)) in norm.state
    assert table.layer("LSTM").forward.behaviour(lambda slot: None).nesting == (0, (1, 2))


def test_method_names():
    assert {"add_", "__rtruediv__", "T", "item"} <= table.tensor_method_names()
    assert "zeros" not in table.tensor_method_names()


def test_does_not_import_torch():
    script = "import sys; from gradguard.libraries import table; table.layer('Linear'); print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"
