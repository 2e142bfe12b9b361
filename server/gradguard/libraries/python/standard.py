"""The rest of the standard library that models are built with, and progress bars."""

from __future__ import annotations

import collections.abc
import math
from collections.abc import Callable
from types import FunctionType, NoneType

from gradguard.interpreter.choices import Choice, choose, either_value
from gradguard.interpreter.functions import Function
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.objects import Class, Instance, Wrapped
from gradguard.interpreter.operators import augmented, binary
from gradguard.interpreter.sequences import Sequence, Stream, entries_of, items_of, sequence, tuple_of
from gradguard.interpreter.unknowns import Unknown
from gradguard.interpreter.values import NO, NONE, Args, Bound, Const, Method, Native, Value, constant, integer
from gradguard.libraries.python.constants import fold, text_of
from gradguard.libraries.python.containers import DEQUE, DICT, LIST, TUPLE
from gradguard.libraries.python.contexts import CONTEXTLIB
from gradguard.libraries.python.evaluation import AST, IMPORTLIB, RUNPY, LoadedModules
from gradguard.libraries.python.files import CODECS, IO, SHUTIL, open_file
from gradguard.libraries.python.inspection import INSPECT, PYDOC
from gradguard.libraries.python.iteration import BUILTINS, ITERTOOLS, make_range, one_of, reduced
from gradguard.libraries.python.paths import GLOB, OS, PATHLIB, PKGUTIL
from gradguard.libraries.python.patterns import RE
from gradguard.libraries.python.process import SearchPath, argv, environment_attribute
from gradguard.libraries.python.records import (
    DATACLASSES,
    ENUM,
    NAMED_TUPLE,
    NAMESPACE,
    named_tuple,
)
from gradguard.libraries.python.reflection import get_attribute, leave
from gradguard.libraries.shelves import Shelf, as_decorator, do_nothing, first_argument, foreign

SHELVES = {shelf.name: shelf for shelf in (BUILTINS, ITERTOOLS, DATACLASSES, ENUM, CONTEXTLIB, AST, IMPORTLIB, RUNPY)}
SHELVES.update({shelf.name: shelf for shelf in (OS, PATHLIB, GLOB, PKGUTIL, IO, CODECS, SHUTIL, RE, INSPECT, PYDOC)})
BUILTINS.function("open")(open_file)
OS.fallback = environment_attribute


def _shelf(name: str, *aliases: str) -> Shelf:
    SHELVES.update(dict.fromkeys((name, *aliases), Shelf(name)))
    return SHELVES[name]


def _abstract(name: str, *types: str) -> Class:
    cls = Class(name)
    cls.stands_for = frozenset(types)
    return cls


_MODELLED_TYPES = (
    bool,
    int,
    float,
    str,
    NoneType,
    list,
    tuple,
    range,
    collections.deque,
    set,
    dict,
    type,
    FunctionType,
)
_ABSTRACT = {
    name: _abstract(
        name, *(kind.__name__ for kind in _MODELLED_TYPES if issubclass(kind, getattr(collections.abc, name)))
    )
    for name in collections.abc.__all__
}
_ABSTRACT["Iterable"].stands_for |= {"iterator"}
_ABSTRACT["Iterator"].stands_for |= {"iterator"}
TYPING = _shelf("typing", "typing_extensions")
TYPING.members.update(_ABSTRACT, NamedTuple=NAMED_TUPLE, TYPE_CHECKING=NO, List=LIST, Tuple=TUPLE, Dict=DICT)
TYPING.members.update(OrderedDict=DICT, TypedDict=Class("TypedDict", factory=lambda m, cls, args: DICT.call(m, args)))
TYPING.members.update(Generic=Class("Generic"), Protocol=Class("Protocol"))
TYPING.function("cast")(lambda m, args: args.at(1))
_shelf("numbers").members.update({name: _abstract(name, "int", "float") for name in ("Number", "Real", "Integral")})
SYS = _shelf("sys")
SYS.function("exit")(leave)
SYS.members.update(modules=LoadedModules(), path=SearchPath())
SYS.fallback = lambda m, name: argv(m) if name == "argv" else None


@SYS.function("_getframe")
def _get_frame(m: Machine, args: Args) -> Value:
    frame = m.frame
    for _ in range(min(integer(args.get(0)) or 0, frame.depth)):
        frame = frame.called_from.frame if frame.called_from else frame
    return Native(do_nothing, {"f_locals": Mapping(m, frame.names)})


_shelf("types").members.update(
    SimpleNamespace=NAMESPACE, MethodType=Native(lambda m, args: Bound(args.at(0), args.at(1)))
)
SHELVES.update(attr=DATACLASSES, attrs=DATACLASSES)

COLLECTIONS = _shelf("collections")
COLLECTIONS.members.update(_ABSTRACT, OrderedDict=DICT, UserDict=DICT, UserList=LIST, deque=DEQUE)
COLLECTIONS.child("abc").members.update(_ABSTRACT)
COLLECTIONS.function("namedtuple")(named_tuple)


def _make_default_dictionary(m: Machine, cls: Class, args: Args) -> Value:
    made = Mapping(m)
    made.factory = args.get(0)
    return cls.construct(m, Args([]), made) if cls.node else made


DEFAULT_DICTIONARY = COLLECTIONS.add(Class("defaultdict", [DICT], factory=_make_default_dictionary), "defaultdict")
DEFAULT_DICTIONARY.stands_for = frozenset({"dict"})

FUNCTOOLS = _shelf("functools")
FUNCTOOLS.function("wraps")(lambda m, args: Native(first_argument))
FUNCTOOLS.function("update_wrapper", "total_ordering")(first_argument)
FUNCTOOLS.function("cached_property")(lambda m, args: Wrapped("cached_property", args.at(0)))


class Partial(Value):
    type_name = "function"

    def __init__(self, args: Args) -> None:
        self.function, self.args = args.at(0), args.after(1)

    def call(self, m: Machine, args: Args) -> Value:
        joined = Args(
            [value.now(m) for value in self.args.positional] + args.positional, self.args.keywords | args.keywords
        )
        joined.spread = args.spread or self.args.spread
        return self.function.now(m).call(m, joined)

    def attribute(self, m: Machine, name: str) -> Value:
        known = {"func": self.function, "keywords": Mapping(m, self.args.keywords)}
        return known.get(name) or m.plain()

    def instance_of(self, m: Machine, cls: Class) -> int:
        return int(cls.name in ("partial", "Callable"))


FUNCTOOLS.add(Class("partial", factory=lambda m, cls, args: Partial(args)), "partial")


@FUNCTOOLS.function("reduce")
def _reduce(m: Machine, args: Args) -> Value:
    return reduced(m, args.at(1), args.get(2), lambda a, b: args.at(0).call(m, Args([a, b])))


@FUNCTOOLS.function("lru_cache", "cache")
def _cache(m: Machine, args: Args) -> Value:
    function = args.get(0)
    if function is None or function.type_name != "function":
        return Native(_cache)
    return _Cached(function)


class _Cached(Value):
    """Hands out the same tensor again, which matters once something writes to it."""

    type_name = "function"

    def __init__(self, function: Value) -> None:
        self.function = function
        self.results: dict[object, Value] = {}

    def bind(self, m: Machine, receiver: Value, owner: Class) -> Value:
        return Bound(self, receiver)

    def call(self, m: Machine, args: Args) -> Value:
        key = (m.path, *(value.key() for value in args.values()))
        if key not in self.results:
            self.results[key] = self.function.call(m, args)
        return self.results[key]


class _SingleDispatch(Value):
    type_name = "function"

    def __init__(self, function: Value) -> None:
        self.function = function
        self.registered: list[tuple[Value, Value]] = []

    def attribute(self, m: Machine, name: str) -> Value:
        return Native(self._register) if name == "register" else self.function.attribute(m, name)

    def _register(self, m: Machine, args: Args) -> Value:
        kind, function = args.at(0), args.get(1)
        if isinstance(kind, Function):
            annotation = next((argument.annotation for argument, _ in kind.parameters()), None)
            kind, function = m.evaluate_in(kind.scope, annotation) if annotation else m.plain(), kind
        if function is None:
            return Native(lambda m, inner: self._register(m, inner.behind(kind)))
        self.registered.append((kind, function))
        return function

    def call(self, m: Machine, args: Args) -> Value:
        chosen = self.function
        # A subclass has the longer chain of bases, and wins.
        for kind, function in sorted(self.registered, key=lambda pair: len(getattr(pair[0], "mro", ()))):
            matches = BUILTINS.members["isinstance"].call(m, Args([args.at(0), kind])).truth(m)
            chosen = either_value(m, matches, function, chosen)
        return chosen.now(m).call(m, args)


FUNCTOOLS.function("singledispatch")(lambda m, args: _SingleDispatch(args.at(0)))

OPERATOR = _shelf("operator")
for _name in ("add", "sub", "mul", "truediv", "matmul", "pow"):
    OPERATOR.function(_name)(lambda m, args, name=_name: binary(m, name, args.at(0), args.at(1)))  # type: ignore[misc]
    OPERATOR.function("i" + _name)(lambda m, args, name=_name: augmented(m, name, args.at(0), args.at(1)))  # type: ignore[misc]

OPERATOR.function("getitem")(lambda m, args: args.at(0).item(m, args.at(1)))


def _getter(read: Callable[[Machine, Value, Value], Value]) -> Native:
    def make(m: Machine, keys: Args) -> Value:
        def get(m: Machine, args: Args) -> Value:
            found = [read(m, args.at(0), key) for key in keys.positional]
            return found[0] if len(found) == 1 else tuple_of(m, *found)

        return Native(get)

    return Native(make)


def _dotted_attribute(m: Machine, owner: Value, name: Value) -> Value:
    text = text_of(name)
    for part in map(Const, text.split(".")) if text else [name]:
        owner = get_attribute(m, Args([owner, part]))
    return owner


OPERATOR.members.update(
    itemgetter=_getter(lambda m, owner, key: owner.item(m, key)), attrgetter=_getter(_dotted_attribute)
)


def _truth_of_text(m: Machine, args: Args) -> Value:
    return fold(m, lambda text: int(text.lower() in ("y", "yes", "t", "true", "on", "1")), args) or foreign()


_shelf("distutils").child("util").function("strtobool")(_truth_of_text)

MATH = _shelf("math")
MATH.members.update(pi=Const(math.pi), e=Const(math.e), inf=Const(math.inf))


def _folded(name: str) -> Native:
    def run(m: Machine, args: Args) -> Value:
        try:
            return Const(getattr(math, name)(*(float(constant(value)) for value in args.positional)))
        except (TypeError, ValueError, ArithmeticError):
            return _computed(m, args)

    return Native(run)


def _computed(m: Machine, args: Args) -> Value:
    """A tensor is taken as a number, which leaves its graph behind."""
    numbers = [it.attribute(m, "item").call(m, Args([])) if it.type_name == "Tensor" else it for it in args.positional]
    return m.libraries.unknown_call(m, m.plain(), Args(numbers))


MATH.members.update({name: _folded(name) for name in ("sqrt", "log", "log2", "log10", "ceil", "floor", "exp", "pow")})
MATH.fallback = lambda m, name: Native(_computed) if callable(getattr(math, name, None)) else m.plain()

RANDOM = _shelf("random")
RANDOM.fallback = lambda m, name: m.plain()


@RANDOM.function("choice")
def _choice(m: Machine, args: Args) -> Value:
    items = items_of(m, args.at(0))
    return (
        m.plain()
        if not items or (len(items) > 1 and isinstance(items[0], Const))
        else one_of(m, [*items[:2], *items[2:][-1:]])
    )


@RANDOM.function("sample", "choices")
def _sample(m: Machine, args: Args) -> Value:
    """Any item may be drawn, so all are; but only maybe, or every sample would surely repeat the last."""
    population = args.at(0, "population")
    if isinstance(population, Unknown):
        return population.new_part()
    entries = entries_of(m, population.series(m))
    if all(isinstance(item, Const) for item, _, _ in entries):
        return m.plain()
    drawn = sequence(m, [(item, cond, 1) for item, cond, _ in entries])
    drawn.exact = False
    return drawn


COPY = _shelf("copy")


@COPY.function("copy")
def _shallow_copy(m: Machine, args: Args) -> Value:
    value = args.at(0)
    if isinstance(value, Choice):
        return value.each(m, lambda option: _shallow_copy(m, Args([option])), skip_none=False)
    if isinstance(value, Instance) and isinstance(own := value.cls.lookup(m, "__copy__"), Method):
        return own.call(m, Args([value]))
    if isinstance(value, Instance):
        made = Instance(m, value.cls, dict(value.attributes))
        made.open, made.payload = value.open, value.payload and _shallow_copy(m, Args([value.payload]))
        return made
    return value.copy(m) if isinstance(value, (Sequence, Mapping)) else value


@COPY.function("deepcopy")
def deep_copy(m: Machine, args: Args) -> Value:
    copies: dict[Value, Value] = {}

    def copied(value: Value) -> Value:
        if isinstance(value, Const):
            return value
        if value in copies:
            return copies[value]
        m.tick()
        value = value.now(m)
        if isinstance(value, Choice):
            return choose(m, [(cond, copied(option)) for cond, option in value.options])
        made = copies[value] = _shallow_copy(m, Args([value]))
        if isinstance(made, Instance) and isinstance(made.cls.lookup(m, "__copy__"), Method):
            return made  # a configuration, whose copy is deep already
        if isinstance(made, Instance):
            assert isinstance(value, Instance)
            made.site = value.site._replace(time=m.steps)
            made.attributes = {name: copied(held) for name, held in made.attributes.items()}
            made.payload = made.payload and copied(made.payload)
        elif isinstance(made, Sequence):
            made.items = [copied(item) for item in made.items]
        elif isinstance(made, Mapping):
            made.slots = {name: (key, copied(held)) for name, (key, held) in made.slots.items()}
        elif isinstance(made, Bound):
            copies[value] = Bound(made.function, copied(made.receiver))
        elif isinstance(made, Unknown):
            copies[value] = made if made.plain else m.unknown(made.reason)
        elif made.type_name == "Tensor":
            copies[value] = made.attribute(m, "__deepcopy__").call(m, Args([]))
        return copies[value]

    return copied(args.at(0))


class _ProgressBar(Stream):
    __slots__ = ()

    def attribute(self, m: Machine, name: str) -> Value:
        return foreign(name)


def _progress(m: Machine, args: Args) -> Value:
    items = args.get(0, "iterable") or args.get(None, "sequence")
    return _ProgressBar(items.series(m)) if items and items is not NONE else foreign()


TQDM = _shelf("tqdm")
TQDM.add(Native(_progress, {"write": Native(lambda m, args: NONE)}), "tqdm", "tqdm_notebook")
TQDM.function("trange", "tnrange")(lambda m, args: _ProgressBar(make_range(m, args).series(m)))
TQDM.add(TQDM, "auto", "notebook", "autonotebook", "std", "rich")
_shelf("rich").child("progress").function("track")(_progress)

NUMPY = _shelf("numpy")
NUMPY.add(Class("ndarray"), "ndarray")
_ABC = _shelf("abc")
_ABC.function("abstractmethod")(as_decorator)
_ABC.add(Class("ABC"), "ABC")
