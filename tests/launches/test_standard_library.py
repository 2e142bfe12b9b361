import pytest
from gradguard.interpreter.unknowns import Unknown

from tests.launches.support import assert_agrees, interpret

DATA = {
    "conf/a.json": '{"model": {"name": "wide", "sizes": [1, 2.5, null]}, "on": true}',
    "conf/a.toml": '[model]\nname = "wide"\n',
    "conf/a.yaml": "base: &base {lr: 1e-3, on: yes}\nmodel:\n  <<: *base\n  depth: 0x10\n",
    "conf/a.ini": "[DEFAULT]\nroot = r\n[model]\nName = %(root)s/x\ndeep = yes\nwidth = 3\n",
    "conf/a.cfg": "[convolutional]\nfilters=8\n",
    "conf/a.py": "width = 3\nmodel = dict(width=width * 2)\n",
    "zoo/__init__.py": "",
    "zoo/wide_arch.py": "WIDTH = 8\n",
    "zoo/thin_arch.py": "WIDTH = 1\n",
}
PROGRAMS = {
    "json": "with open('conf/a.json') as f:\n    result = json.load(f)",
    "json text": "result = json.loads((Path(__file__).resolve().parent / 'conf' / 'a.json').read_text())",
    "json hook": "result = json.load(open('conf/a.json'), object_hook=lambda d: types.SimpleNamespace(**d)).model.name",
    "toml": "import tomli\nresult = tomli.load(Path('conf/a.toml').open('rb'))",
    "yaml": "import yaml\nresult = yaml.load(open('conf/a.yaml').read(), Loader=yaml.FullLoader)",
    "ini": """
c = configparser.ConfigParser()
c.read('conf/a.ini')
result = [c['model']['name'], c.getboolean('model', 'deep'), c['model'].getint('width'), dict(c.items('model')),
          c.get('model', 'other', fallback='x'), 'model' in c, c.sections()]""",
    "os.path": """
here = os.path.dirname(os.path.abspath(__file__))
result = [os.path.join(here, 'a', '..'), os.path.splitext('a/b.c'), os.path.relpath(__file__, here),
          os.path.isfile('conf/a.json'), os.path.isdir('conf/a.json'), os.path.exists('zoo')]""",
    "pathlib": """
p = Path('conf') / 'a.json'
result = [p.stem, p.suffix, str(p.with_suffix('.py')), f'{p.parents[0]}', p.is_file(), isinstance(p, Path), p.parts]""",
    "listings": """
result = [sorted(os.listdir('zoo')), sorted(e.name for e in os.scandir('zoo') if e.is_file()),
          sorted(glob.glob('**/*_arch.py', recursive=True)), sorted(p.stem for p in Path('zoo').glob('*.py')),
          [(top, sorted(names)) for top, _, names in os.walk('zoo')],
          [name for _, name, _ in pkgutil.iter_modules(['zoo'])]]""",
    "environment": "os.environ['A'] = '1'\nresult = [int(os.environ.get('NO_SUCH_RANK', -1)), os.getenv('A', '2')]",
    "strings": "result = ['{}_{n:02d}'.format('a', n=3), '-'.join(['a', 'b']), 'Ab'.swapcase(), 'a b'.splitlines()]",
    "eval": """
def build(text):
    local = 2
    try:
        return eval(text)
    except NameError:
        return text
width = 4
result = [build('width * local'), build('nearest'), build('None'), ast.literal_eval('[1, (2, "a")]')]""",
    "globals": "a = 1\nglobals()['b'] = 2\nglobals().update({'a': 3})\nresult = [globals()['a'], b, 'c' in globals()]",
    "exec into globals": "width = 1\nexec(open('conf/a.py').read())\nresult = [width, model]",
    "exec into a dictionary": "names = {}\nexec(Path('conf/a.py').read_text(), names)\nresult = names['model']",
    "dir": "import sys, zoo.wide_arch\nresult = [n for n in dir(sys.modules['zoo.wide_arch']) if n[0] != '_']",
    "singledispatch": """
import functools
@functools.singledispatch
def kind(value):
    return 'other'
@kind.register(str)
def _(value):
    return 'text'
@kind.register
def _(value: list):
    return 'list'
result = [kind(1), kind('a'), kind([])]""",
    "re": r"""
import re
found = re.compile(r'(?P<kind>[a-z]+)_(\d+)', re.I).match('Res_50')
result = [found['kind'], found.groups(), re.split(r'(\d.*)', 'k3'), re.sub('_', '-', 'a_b'), re.search('x', 'a')]""",
    "inspect": """
import dataclasses, inspect, operator, pydoc
class Net:
    def __init__(self, width, *, depth=2, **others): ...
@dataclasses.dataclass
class Options:
    width: int = 1
found = inspect.signature(Net).parameters
result = [list(found), found['depth'].default, found['width'].default is inspect.Parameter.empty, inspect.isclass(Net),
          inspect.getfullargspec(Net.__init__).args, [field.name for field in dataclasses.fields(Options)],
          operator.attrgetter('wide_arch.WIDTH')(__import__('zoo.wide_arch')), pydoc.locate('zoo.thin_arch.WIDTH')]""",
    "sys.path": """
import sys
if (folder := os.path.join(os.path.dirname(__file__), 'zoo')) not in sys.path:
    sys.path.insert(0, folder)
result = importlib.import_module('thin_arch').WIDTH""",
    "a missing module": """
try:
    result = importlib.import_module('zoo.wide_arch.WIDTH')
except ImportError:
    result = 'missing'""",
    "darknet": "result = [line.strip() for line in open('conf/a.cfg').read().split('\\n') if line]",
    "runpy": "result = runpy.run_path('conf/a.py')['model']",
    "relative import": "result = importlib.import_module('.wide_arch', package='zoo').WIDTH",
    "import by path": """
spec = importlib.util.spec_from_file_location('config', 'conf/a.py')
config = importlib.util.module_from_spec(spec)
spec.loader.exec_module(config)
result = [config.model, __import__('zoo.thin_arch').thin_arch.WIDTH]""",
}
IMPORTS = "import ast, configparser, glob, importlib.util, json, os, pkgutil, runpy, types\nfrom pathlib import Path\n"


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_python(tmp_path, name):
    assert_agrees(tmp_path, {**DATA, "main.py": IMPORTS + PROGRAMS[name]})


def test_a_scalar_is_an_option_named_by_its_path(tmp_path):
    main = "import json\nresult = json.load(open('conf/a.json'))['model']['name'].upper()"
    value = interpret(tmp_path, {**DATA, "main.py": main}).value
    assert (value.name, value.value) == ("model.name", "WIDE")


@pytest.mark.parametrize("expression", ["os.listdir('data')", "json.load(open('data/rows.json'))", "os.getenv('X')"])
def test_what_differs_between_machines_is_unknown(tmp_path, expression):
    outcome = interpret(tmp_path, {"data/rows.json": "[]", "main.py": f"{IMPORTS}result = {expression}"})
    assert isinstance(outcome.value, Unknown)


ALIASES = "a0: &a0 {k: 1}\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
MERGES = "a0: &a0 {k: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 9}]}}\n" for n in range(1, 30))
BAD_YAML = {
    "malformed": ("a: 1\nb: [1\n", "`c.yaml` is not valid YAML: "),
    "aliases": (ALIASES, "`c.yaml` holds more than 50,000 values"),
    "merges": (MERGES, "`c.yaml` holds more than 50,000 values"),
    "cycle": ("a: &a [*a]", "`c.yaml` is nested too deeply"),
    "deep": ("[" * 60 + "]" * 60, "`c.yaml` is nested too deeply"),
    "huge": ("a: 1\n" * 300_000, "`c.yaml` is too large"),
    "wrong tag": ("a: !!bool maybe", "`c.yaml` is not valid YAML"),
}


@pytest.mark.parametrize("name", BAD_YAML)
def test_a_bad_file_is_a_gap_that_says_why(tmp_path, name):
    text, reason = BAD_YAML[name]
    outcome = interpret(tmp_path, {"c.yaml": text, "main.py": "import yaml\nresult = yaml.safe_load(open('c.yaml'))"})
    assert isinstance(outcome.value, Unknown)
    assert [gap[: len(reason)] for gap in outcome.gaps] == [reason]


def test_a_tag_builds_nothing(tmp_path):
    files = {
        "c.yaml": "a: !!python/object/apply:os.mkdir [made]\nb: 2",
        "main.py": "import yaml\nresult = yaml.unsafe_load(open('c.yaml'))['b']",
    }
    assert interpret(tmp_path, files).result == 2
    assert not (tmp_path / "made").exists()


def test_nothing_outside_the_project_is_read(tmp_path):
    (tmp_path / "c.json").write_text("{}")
    outcome = interpret(tmp_path / "project", {"main.py": "import json\nresult = json.load(open('../c.json'))"})
    assert outcome.gaps == ["`../c.json` is not in the project"]


def test_a_pattern_that_could_run_long_is_not_tried(tmp_path):
    outcome = interpret(tmp_path, {"main.py": "import re\nresult = re.match('(a+)+$', 'a' * 100 + 'b')"})
    assert isinstance(outcome.value, Unknown)
