"""`sys.argv`, `sys.path` and `os.environ`."""

from __future__ import annotations

from gradguard.interpreter.conditions import FALSE, TRUE, Cond
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.sequences import Sequence
from gradguard.interpreter.values import NONE, Args, Const, Native, Option, Value, integer
from gradguard.libraries.invocation import Spelling, invocation_of
from gradguard.libraries.python.blanks import Blank
from gradguard.libraries.python.constants import text_of
from gradguard.libraries.python.folders import absolute
from gradguard.libraries.shelves import foreign


def is_placeholder(word: str) -> bool:
    """`<data>` in a README, or a shell variable that was not worked out, stands for any value."""
    return "$" in word or ("<" in word and word.endswith(">"))


class _CommandLine(Sequence):
    __slots__ = ()

    def item(self, m: Machine, index: Value) -> Value:
        at = integer(index)
        if at is None or at < len(self.items) or self.exact:
            return super().item(m, index)
        earlier = tuple(f"<argument {number}>" for number in range(len(self.items), min(at, 10)))
        return invocation_of(m).kept(("argv", at), lambda: Blank(Spelling(f"argv[{at}]", earlier)))


def argv(m: Machine) -> Sequence:
    def make() -> Sequence:
        words = invocation_of(m).arguments
        made = _CommandLine(m, [Const(str(m.home.outline.source.path)), *map(Const, words)])
        # A launch with no arguments stands for any, so that `if len(sys.argv) < 2: exit()` does not end it.
        made.exact, made.born, made.created = bool(words), TRUE, 0
        return made

    return invocation_of(m).kept("argv", make)


def _add_to_path(m: Machine, args: Args) -> Value:
    added = args.positional[-1] if args.positional else NONE
    for name in map(text_of, added.items if isinstance(added, Sequence) else [added]):
        if name is not None and absolute(m, name) not in invocation_of(m).search_path:
            invocation_of(m).search_path.append(absolute(m, name))
    return NONE


class SearchPath(Value):
    type_name = "list"

    def attribute(self, m: Machine, name: str) -> Value:
        return Native(_add_to_path) if name in ("append", "insert", "extend") else foreign(name)

    def contains(self, m: Machine, item: Value) -> Cond:
        return FALSE  # so that `if folder not in sys.path` adds it

    def item(self, m: Machine, index: Value) -> Value:
        return Const(str(m.home.outline.source.path.parent)) if integer(index) == 0 else foreign()


class _Environment(Value):
    """A variable has the default that the code gives it. Without one, it is not known."""

    type_name = "dict"

    def __init__(self) -> None:
        self.set: dict[object, Value] = {}
        self.outside = foreign("environ")

    def item(self, m: Machine, index: Value) -> Value:
        return self.set.get(index.key(), self.outside.part(index.key())).now(m)

    def set_item(self, m: Machine, index: Value, value: Value) -> None:
        self.set[index.key()] = m.stored(value, self.item(m, index), TRUE)

    def contains(self, m: Machine, item: Value) -> Cond:
        return TRUE if item.key() in self.set else self.outside.contains(m, item)

    def attribute(self, m: Machine, name: str) -> Value:
        return Native(self.get) if name == "get" else Native(self._default) if name == "setdefault" else foreign(name)

    def get(self, m: Machine, args: Args) -> Value:
        name, default = args.at(0, "key"), args.at(1, "default")
        if name.key() in self.set or not isinstance(default, Const) or default.value is None:
            return self.item(m, name)
        return Option(default.value, f"${name.key()}") if isinstance(name, Const) else foreign()

    def _default(self, m: Machine, args: Args) -> Value:
        self.set.setdefault(args.at(0).key(), self.get(m, args))
        return self.set.get(args.at(0).key(), NONE)


def environment_attribute(m: Machine, name: str) -> Value | None:
    if name not in ("environ", "getenv"):
        return None
    environment = invocation_of(m).kept("environ", _Environment)
    return environment if name == "environ" else Native(environment.get)
