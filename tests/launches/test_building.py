"""Classes are found and built as Python does it."""

import pytest

from tests.launches.support import assert_agrees

PROGRAMS = {
    "__init_subclass__": """
        class Base:
            known = {}
            def __init_subclass__(cls, key=None):
                Base.known[key or cls.__name__] = cls
        class A(Base, key="first"): size = 1
        class B(Base): size = 2
        result = [Base.known["first"].size, Base.known["B"]().size]
    """,
    "a metaclass's registry": """
        class Registered(type):
            known = {}
            def __new__(meta, name, bases, members):
                cls = super().__new__(meta, name, bases, members)
                Registered.known[name.lower()] = cls
                return cls
        class Small(metaclass=Registered): size = 1
        class Large(Small): size = 9
        result = Registered.known["large"]().size
    """,
    "__new__ and __setattr__": """
        class Doubling:
            def __setattr__(self, name, value):
                super().__setattr__(name, value * 2)
        class Factory:
            def __new__(cls):
                return Doubling()
        made = Factory()
        made.size = 4
        result = made.size
    """,
    "lookups by name": """
        import importlib
        import parts.small as small
        def local(): return 5
        result = [
            small.__dict__["Small"].size,
            globals()["local"](),
            eval("local")(),
            eval("[1, 2]"),
            importlib.import_module(".small", package="parts").Small.size,
        ]
    """,
    "a scan of a folder": """
        import parts
        result = [parts.KNOWN["Small"].size, parts.KNOWN["Part79"].size]
    """,
}
PACKAGE = {
    "parts/__init__.py": """
        import importlib, os
        KNOWN = {}
        def register(cls):
            KNOWN[cls.__name__] = cls
            return cls
        for name in os.listdir(os.path.dirname(__file__)):
            if name.endswith(".py") and not name.startswith("_"):
                importlib.import_module("parts." + name[:-3])
    """,
    "parts/small.py": "from parts import register\n@register\nclass Small:\n    size = 1\n",
    **{f"parts/p{n}.py": f"from parts import register\n@register\nclass Part{n}:\n    size = {n}\n" for n in range(80)},
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_interpreter_agrees_with_python(tmp_path, name):
    assert_agrees(tmp_path, {"main.py": PROGRAMS[name], **PACKAGE})


def test_a_module_imports_from_the_scripts_folder_and_not_from_its_own(tmp_path):
    files = {
        "main.py": "from utils.model import result\n",
        "model/__init__.py": "size = 1\n",
        "layers.py": "depth = 2\n",
        "utils/model.py": "from model import size\nfrom layers import depth\nresult = [size, depth]\n",
        "utils/layers.py": "depth = 9\n",
    }
    assert_agrees(tmp_path, files)
