"""A check looks for the launch that makes a write fail."""

import pytest

from tests.analysis.support import program, project

HEADS = program("""
    class Plain(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 4)

        def forward(self, x):
            return self.layer(x)


    class Positive(Plain):
        def forward(self, x):
            return self.layer(x).exp()
""")
TRAIN = """
    import argparse, json
    import heads

    parser = argparse.ArgumentParser()
    parser.add_argument({declared})
    args = parser.parse_args()
    model = getattr(heads, {name})()
    for _ in range(3):
        y = model(torch.randn(2, 4))
        y[0] = 0
        y.sum().backward()
"""
WAYS = {
    "a choice": ("'--head', default='Plain', choices=['Plain', 'Positive']", "args.head", {}, "--head Positive"),
    "a required choice": ("'--head', required=True, choices=['Plain', 'Positive']", "args.head", {}, "--head Positive"),
    "a shell script": (
        "'--head', default='Plain'",
        "args.head",
        {"run.sh": "python train.py --head Positive\n"},
        "--head Positive",
    ),
    "one configuration of three": (
        "'config'",
        "json.load(open(args.config))['head']",
        {
            f"configs/{name}.json": f'{{"head": "{head}"}}'
            for name, head in zip("abc", ["Plain", "Plain", "Positive"], strict=True)
        },
        "configs/c.json",
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_the_model_that_makes_a_write_fail_is_found(tmp_path, way):
    declared, name, others, arguments = WAYS[way]
    files = {"heads.py": HEADS, "train.py": program(TRAIN.format(declared=declared, name=name)), **others}
    findings = project(tmp_path, files).check(tmp_path / "train.py").findings
    assert [it.launch for it in findings if it.rule == "saved-modified"] == [f"train.py {arguments}"]
