import shlex

import pytest

from tests.launches.support import assert_agrees, interpret

PROGRAMS = {
    "click": """
        import click
        result = []
        @click.group()
        @click.option('--seed', default=0)
        @click.pass_context
        def cli(context, seed):
            context.obj = seed
        @cli.command()
        @click.argument('data', default='here')
        @click.option('-a', '--arch', 'kind', type=click.Choice(['wide', 'thin']), default='wide')
        @click.option('--amp/--no-amp', default=True)
        @click.option('--deep', is_flag=True)
        @click.option('--lr', type=click.FloatRange(0), default=0.1)
        @click.pass_obj
        def fit_model(seed, data, kind, amp, deep, lr):
            result.extend([seed, data, kind, amp, deep, lr])
        cli()
        """,
    "typer": """
        import enum
        from typing import Annotated, Optional
        import typer
        class Arch(str, enum.Enum):
            WIDE = 'wide'
            THIN = 'thin'
        app, result = typer.Typer(), []
        @app.command()
        def fit(data: str, arch: Arch = Arch.WIDE, use_amp: bool = True, lr: float = typer.Option(0.1, '--rate'),
                depth: Annotated[Optional[int], typer.Option('-d')] = None):
            result.extend([data, arch.value, use_amp, lr, depth])
        app()
        """,
    "tyro": """
        from dataclasses import dataclass, field
        from typing import Literal, Optional
        import tyro
        @dataclass
        class Model:
            arch: Literal['wide', 'thin'] = 'wide'
            use_norm: bool = True
        @dataclass
        class Options:
            model: Model = field(default_factory=Model)
            learning_rate: float = 0.1
            sizes: tuple[int, ...] = (1,)
            limit: Optional[int] = 3
        o = tyro.cli(Options)
        result = [o.model.arch, o.model.use_norm, o.learning_rate, list(o.sizes), o.limit]
        """,
    "fire": """
        import fire
        result = []
        def fit(data, arch='wide', deep=False, sizes=None, **others):
            result.extend([data, arch, deep, sizes, others])
        fire.Fire({'fit': fit})
        """,
    "absl": """
        from absl import app, flags
        from ml_collections import config_flags
        FLAGS, result = flags.FLAGS, []
        flags.DEFINE_enum('arch', 'wide', ['wide', 'thin'], '')
        flags.DEFINE_bool('amp', True, '')
        DEPTH = flags.DEFINE_integer('depth', 1, '')
        config_flags.DEFINE_config_file('config', 'configs/a.py')
        def main(argv):
            result.extend([FLAGS.arch, FLAGS.amp, DEPTH.value, FLAGS.config.model.to_dict(), argv[1:]])
        app.run(main)
        """,
}
CONFIGURATION = """
    import ml_collections
    def get_config(name='{}'):
        config = ml_collections.ConfigDict()
        config.model = model = ml_collections.ConfigDict()
        model.deep, model.name = False, name
        return config
    """
FILES = {"configs/a.py": CONFIGURATION.format("a"), "configs/b.py": CONFIGURATION.format("b")}


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("click", "fit-model"),
        ("click", "--seed 2 fit-model there -a thin --no-amp --deep --lr 1"),
        ("typer", "here"),
        ("typer", "there --arch thin --no-use-amp --rate 1 -d 2"),
        ("tyro", ""),
        ("tyro", "--model.arch thin --model.no-use-norm --learning_rate 1 --sizes 2 3 --limit None"),
        ("fire", "fit here"),
        ("fire", "fit there thin --deep --sizes=[1,2] --width 3"),
        ("absl", ""),
        ("absl", "--arch=thin --noamp --depth 2 --config configs/b.py:c --config.model.deep=True rest"),
    ],
)
def test_agrees_with_the_library(tmp_path, name, line):
    assert_agrees(tmp_path, {**FILES, "main.py": PROGRAMS[name]}, *shlex.split(line), needs=name)


@pytest.mark.parametrize(
    ("name", "line", "expected"),
    [
        ("click", "", ["fit-model"]),
        ("click", "fit-model", ["--arch thin", "--no-amp", "--deep"]),
        ("typer", "here", ["--arch thin", "--no-use-amp"]),
        ("tyro", "", ["--model.arch thin", "--model.no-use-norm"]),
        ("fire", "", ["fit"]),
        ("fire", "fit here", ["--deep"]),
        ("absl", "", ["--arch thin", "--noamp", "--config configs/b.py", "--config.model.deep=True"]),
    ],
)
def test_alternatives(tmp_path, name, line, expected):
    assert interpret(tmp_path, {**FILES, "main.py": PROGRAMS[name]}, *line.split()).alternatives == expected
