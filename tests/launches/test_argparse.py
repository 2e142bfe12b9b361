import shlex

import pytest
from gradguard.libraries.invocation import invocation_of

from tests.launches.support import assert_agrees, interpret

FLAGS = """
import argparse
common = argparse.ArgumentParser(add_help=False)
common.add_argument('--arch', '-a', choices=['wide', 'thin'], default='wide')
parser = argparse.ArgumentParser(parents=[common])
parser.add_argument('--learning-rate', type=float, default='0.1')
parser.add_argument('--amp', action='store_true')
parser.add_argument('-q', dest='loud', action='store_false')
parser.add_argument('--ema', action=argparse.BooleanOptionalAction, default=True)
group = parser.add_argument_group('model')
group.add_argument('--sizes', type=int, nargs='+', default=[1])
group.add_argument('--resume', nargs='?', const=True, default=False)
group.add_argument('--tag', action='append')
group.add_argument('--deep', type=lambda text: text.lower() == 'true', default=False)
parser.add_argument('opts', nargs=argparse.REMAINDER)
parser.set_defaults(extra=1)
a = parser.parse_args()
result = [a.arch, a.learning_rate, a.amp, a.loud, a.ema, a.sizes, a.resume, a.tag, a.deep, a.opts, a.extra]
"""
COMMANDS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument('--seed', type=int, default=0)
commands = parser.add_subparsers(dest='command', required=True)
fit = commands.add_parser('fit')
fit.add_argument('data')
fit.set_defaults(run=lambda a: ['fit', a.data])
commands.add_parser('score').set_defaults(run=lambda a: ['score'])
a = parser.parse_args()
result = [a.seed, a.command, a.run(a)]
"""
STAGES = """
import argparse
class Pairs(argparse.Action):
    def __call__(self, parser, namespace, values, option_string=None):
        setattr(namespace, self.dest, dict(value.split('=') for value in values))
first = argparse.ArgumentParser()
first.add_argument('--width', type=int, default=1)
known, rest = first.parse_known_args()
second = argparse.ArgumentParser()
second.add_argument('--depth', type=int, default=known.width * 2)
second.add_argument('--kept', default='default')
second.add_argument('--set', nargs='+', action=Pairs)
a = second.parse_args(rest, namespace=argparse.Namespace(kept='given'))
result = [rest, a.depth, a.kept, a.set]
"""


@pytest.mark.parametrize(
    ("program", "line"),
    [
        (FLAGS, ""),
        (FLAGS, "-a thin --learn=-1e-2 --amp -q --no-ema --sizes 2 -3 --resume --tag x --tag y --deep True"),
        (FLAGS, "--arch thin -qawide --resume last MODEL.WIDTH 3"),
        (COMMANDS, "--seed 2 fit images"),
        (COMMANDS, "score"),
        (STAGES, ""),
        (STAGES, "--set a=1 b=2 --width 4"),
    ],
    ids=lambda text: "" if "\n" in text else text,
)
def test_agrees_with_argparse(tmp_path, program, line):
    assert_agrees(tmp_path, {"main.py": program}, *shlex.split(line))


def test_each_alternative_changes_its_option(tmp_path):
    first = interpret(tmp_path, {"main.py": FLAGS})
    assert first.alternatives == ["--arch thin", "--amp", "-q", "--no-ema", "--resume", "--deep True"]
    for alternative in invocation_of(first.m).alternatives:
        changed = interpret(tmp_path, {}, "--arch", "wide", *alternative.arguments)
        pairs = zip(first.value.items, changed.value.items, strict=True)
        assert [new.name for old, new in pairs if hasattr(old, "name") and old.value != new.value] == [
            alternative.option
        ]


def test_each_subcommand_is_offered(tmp_path):
    assert interpret(tmp_path, {"main.py": COMMANDS}).alternatives == ["fit", "score"]
    assert interpret(tmp_path, {}, "score", "--seed", "3").result == [3, "score", ["score"]]


@pytest.mark.parametrize(
    ("program", "line", "complaint"),
    [
        (FLAGS, "--arch huge", "`huge` is not a choice of `--arch`; choose from wide, thin"),
        (FLAGS, "--width 3", "`--width` is not one of its arguments"),
        (FLAGS, "--sizes", "`--sizes` needs a value"),
        (COMMANDS, "fit", "`data` is required"),
        (COMMANDS, "train", "`train` is not a choice of `command`; choose from fit, score"),
    ],
    ids=lambda text: "" if "\n" in text else text,
)
def test_what_argparse_would_refuse_is_a_complaint(tmp_path, program, line, complaint):
    assert interpret(tmp_path, {"main.py": program}, *line.split()).complaints == [complaint]


CONFIGURATIONS = dict.fromkeys(("configs/a.yaml", "configs/more/b.yaml", "other/c.yml", ".github/ci.yml"), "width: 1")


@pytest.mark.parametrize(
    ("declaration", "path", "expected"),
    [
        ("'--x', default='./configs/a.yaml'", "a.x", ["--x configs/more/b.yaml"]),
        ("'--x', default='a'", "f'configs/{a.x}.yaml'", ["--x more/b"]),
        ("'--x', required=True", "os.path.join('configs', a.x + '.yaml')", ["--x a", "--x more/b"]),
        ("'--x', required=True", "f'other/{a.x}'", ["--x c.yml"]),
        ("'x', type=Path", "a.x", ["configs/a.yaml", "other/c.yml", "configs/more/b.yaml"]),
        ("'--x', default='gone.yaml'", "a.x", ["--x configs/a.yaml", "--x other/c.yml", "--x configs/more/b.yaml"]),
    ],
)
def test_the_files_that_a_flag_would_accept_are_offered(tmp_path, declaration, path, expected):
    main = f"""
    import argparse, os, yaml
    from pathlib import Path
    parser = argparse.ArgumentParser()
    parser.add_argument({declaration})
    a = parser.parse_args()
    result = yaml.safe_load(open({path}))
    """
    outcome = interpret(tmp_path, {**CONFIGURATIONS, "main.py": main})
    assert outcome.alternatives == expected
    for alternative in invocation_of(outcome.m).alternatives:
        assert alternative.file.is_file()
        assert interpret(tmp_path, {}, *alternative.arguments).result == {"width": 1}
