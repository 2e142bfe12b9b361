import re

import pytest
from gradguard.project.files import Files
from gradguard.project.launches import Launches
from gradguard.source.environment import Environment
from gradguard.source.settings import Settings, SettingsError, parse_settings

from tests.launches.support import write

PROJECT = {"pyproject.toml": "", "train.py": "", "tools/fit.py": "", "pkg/__main__.py": ""}


def launches(root, files, *written):
    write(root, PROJECT | files)
    return Launches(Files(root, parse_settings({"launches": written}, [], Settings(folder=root)), Environment()))


def texts(found):
    return [launch.text for launch in found.all()]


SCRIPTS = {
    "launchers": (
        """
        CUDA_VISIBLE_DEVICES=0 nohup python3 -u train.py --a 1 > log.txt 2>&1 &
        torchrun --nproc_per_node=$GPUS train.py --a 2 | tee log
        accelerate launch --config_file ds.yaml -m tools.fit --a 3
        srun -p gpu python -m torch.distributed.launch --use_env train.py --a 4; $PYTHON -m pkg fit
        python -m pytest train.py
        cp train.py saved.py  # python train.py --a 5
        """,
        ["train.py --a 1", "train.py --a 2", "tools/fit.py --a 3", "train.py --a 4", "pkg/__main__.py fit"],
    ),
    "variables": (
        """
        export NAME='a b'
        FLAGS="--deep True \\
               --width ${WIDTH:-8}"
        MORE=(--x 1  # why
              --y 2)
        python train.py $FLAGS --name "$NAME" --steps $((2 * (3 + N))) --data $DATA "${MORE[@]}" "$@"
        """,
        ["train.py --deep True --width 8 --name 'a b' --steps <unknown> --data <DATA> --x 1 --y 2"],
    ),
    "loops": (
        "for arch in wide thin; do\n  python train.py --arch $arch\ndone\npython train.py",
        ["train.py --arch wide", "train.py --arch thin", "train.py"],
    ),
    "folders": ('cd "$(dirname "$0")/../tools"\npython fit.py a=[1,2]', ["fit.py 'a=[1,2]'"]),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_shell_script(tmp_path, name):
    text, expected = SCRIPTS[name]
    assert texts(launches(tmp_path, {"scripts/run.sh": text})) == expected


def test_a_page(tmp_path):
    page = """
    Don't edit train.py by hand. Run `python train.py --a 1`, or:
    train.py holds the loop.
    ```sh
    $ python train.py --data <path to your data> \\
        --out [output folder] [--amp]
    python fit.py --a 2
    bash tools/start.sh configs/a.py 8 --amp
    ```
    """
    start = 'CONFIG=$1\ntorchrun --nproc_per_node=$2 $(dirname "$0")/fit.py $CONFIG ${@:3}'
    found = launches(tmp_path, {"README.md": page, "tools/start.sh": start})
    assert [(launch.text, launch.source) for launch in found.all()] == [
        ("fit.py <1>", "tools/start.sh:2"),
        ("train.py --a 1", "README.md:1"),
        ("train.py --data <path_to_your_data> --out <output_folder>", "README.md:4"),
        ("fit.py --a 2", "README.md:6"),
        ("tools/fit.py configs/a.py --amp", "README.md:7"),
    ]


def test_the_most_trusted_come_first(tmp_path):
    debugger = """
    {  // comments and trailing commas are allowed here
      "configurations": [
        {"program": "${file}"},
        {"program": "${workspaceFolder}/train.py", "args": ["--url", "http://a",],},
        {"module": "fit", "cwd": "${workspaceFolder}/tools", "args": "--a 'b c'"},
      ]
    }
    """
    files = {
        "README.md": "    python train.py --readme\n    python train.py --mine",
        "Makefile": "PYTHON ?= python\nARCH := wide\ntrain:\n\t@$(PYTHON) train.py --make $(ARCH)",
        "run.sh": "python train.py --shell",
        ".vscode/launch.json": debugger,
    }
    found = launches(tmp_path, files, "train.py --mine")
    arguments = [" ".join(launch.arguments) for launch in found.of(tmp_path / "train.py")]
    assert arguments == ["--mine", "--url http://a", "--shell", "--make wide", "--readme"]
    assert [launch[1:3] for launch in found.of(tmp_path / "tools/fit.py")] == [(("--a", "b c"), tmp_path / "tools")]


def test_an_edit_is_noticed(tmp_path):
    write(tmp_path, PROJECT | {"run.sh": "python train.py --a\npython new.py"})
    files = Files(tmp_path, Settings(), Environment())
    found = Launches(files)
    assert texts(found) == ["train.py --a"]
    assert not found.changed(tmp_path / "train.py")
    write(tmp_path, {"new.py": ""})
    assert found.changed(tmp_path / "new.py")
    write(tmp_path, {"run.sh": "python new.py --b"})
    assert found.changed(tmp_path / "run.sh")
    assert texts(found) == ["new.py --b"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("torchrun --nproc_per_node 2 train.py --a 'b c'", "train.py --a 'b c'"),
        ("A=1 python -m tools.fit", "tools/fit.py"),
        ("cd tools && python fit.py", "fit.py"),
    ],
)
def test_the_setting_takes_a_command_as_it_is_typed(tmp_path, text, expected):
    assert texts(launches(tmp_path, {}, text)) == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trian.py --a", "`trian.py --a` in `launches` names `trian.py`, which is not a file in "),
        ("--config a.yaml", "`--config a.yaml` in `launches` names no script"),
        ("train.py --a 'b", "`train.py --a 'b` in `launches` has a quote that is not closed"),
    ],
)
def test_a_wrong_launch_is_named(tmp_path, text, message):
    with pytest.raises(SettingsError, match=re.escape(message)):
        launches(tmp_path, {}, text)
