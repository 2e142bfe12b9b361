"""Large packages of which only a few names are modelled. The rest is followed where the package is installed."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import NamedTuple

from gradguard.interpreter.conditions import TRUE, Cond
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.modules import Module, Namespace, module_at, named_unknown, submodule
from gradguard.interpreter.values import Args, Lazy, Value
from gradguard.libraries.invocation import invocation_of
from gradguard.libraries.stub_modules import stub
from gradguard.source.missing import not_installed


class Overlay(NamedTuple):
    stub: str  # its `__all__` lists what it replaces, in whichever of the package's modules that is looked up
    natives: dict[str, Value]
    files: tuple[str, ...] = ()  # from which the package's own relative imports get those names too

    def find(self, m: Machine, name: str) -> Value | None:
        module = stub(m, self.stub)
        assert isinstance(module, Module)
        return self.natives.get(name) or (module.find(m, name) if module.exports(m, name) else None)


class Overlaid(Value):
    type_name = "module"

    def __init__(self, overlay: Overlay, real: Value) -> None:
        self.overlay, self.real = overlay, real

    def attribute(self, m: Machine, name: str) -> Value:
        if modelled := self.overlay.find(m, name):
            return modelled
        inner = self.real.now(m).attribute(m, name).now(m)
        if isinstance(inner, (Module, Namespace)) or (name.islower() and inner.type_name == "unknown"):
            return invocation_of(m).kept((self, name), lambda: Overlaid(self.overlay, inner))
        return inner

    def has_attribute(self, m: Machine, name: str) -> Cond:
        return TRUE if self.overlay.find(m, name) else self.real.now(m).has_attribute(m, name)

    def call(self, m: Machine, args: Args) -> Value:
        return self.real.call(m, args)  # an unknown name in lower case may be a module or a function

    def item(self, m: Machine, index: Value) -> Value:
        return self.real.item(m, index)


def installed(m: Machine, package: str, *inner: str) -> Value:
    location = m.loader.find(package, m.home.outline.source.path)
    found = location and module_at(m, location)
    for name in inner:
        found = submodule(m, found.folder, name) if isinstance(found, Module) and found.folder else None
    return found or named_unknown(m, "a module that was not found" if location else not_installed(package), package)


def overlaid(m: Machine, package: str, overlay: Overlay) -> Value:
    def make() -> Value:
        location = m.loader.find(package, m.home.outline.source.path)
        for path in (location.folder / name for name in overlay.files) if location and location.folder else ():
            m.modules.setdefault(path, Overlaid(overlay, Lazy(partial(_module_in, m, path))))
        return Overlaid(overlay, Lazy(partial(installed, m, package)))

    return invocation_of(m).kept((Overlaid, package), make)


def _module_in(m: Machine, path: Path) -> Value:
    outline = m.loader.outline(path)
    return Module(outline, m.loader.dotted_name(path)) if outline else m.unknown("a module that was not followed")
