"""Sacred: configuration from functions, files and `with key=value`, handed to functions by their arguments' names."""

from __future__ import annotations

import ast

from gradguard.interpreter.frames import Frame
from gradguard.interpreter.functions import Function
from gradguard.interpreter.machine import Machine
from gradguard.interpreter.mappings import Mapping
from gradguard.interpreter.values import NONE, Args, Const, Method, Native, Value, constant
from gradguard.libraries.command_lines import grammar
from gradguard.libraries.configuration.formats import UNREAD, YAML, format_for, load_path
from gradguard.libraries.configuration.nodes import ATTRIBUTE_DICTIONARY, Node
from gradguard.libraries.configuration.omegaconf import offer_overrides
from gradguard.libraries.configuration.yacs import decoded
from gradguard.libraries.invocation import Alternative, invocation_of
from gradguard.libraries.python.constants import text_of, to_value
from gradguard.libraries.python.inspection import function_of
from gradguard.libraries.shelves import Shelf, foreign

SACRED = Shelf("sacred")


class _Experiment(Value):
    def __init__(self) -> None:
        self.layers: list[Value] = []  # functions and dictionaries
        self.named: dict[str, Value] = {}
        self.main: Value | None = None
        self.config: Node | None = None

    def attribute(self, m: Machine, name: str) -> Value:
        methods = {
            "config": self._add_layer,
            "add_config": self._add_layer,
            "named_config": self._add_named,
            "capture": self._capture,
            "command": self._capture,
            "main": self._set_main,
            "automain": self._set_and_run_main,
            "run_commandline": self._run_command_line,
            "run": self._run,
        }
        return Native(methods[name]) if name in methods else foreign(name)

    def _add_layer(self, m: Machine, args: Args) -> Value:
        self.layers.append(args.get(0) or Mapping(m, args.keywords))
        return self.layers[-1]

    def _add_named(self, m: Machine, args: Args) -> Value:
        self.named[str(constant(args.at(0).attribute(m, "__name__")))] = args.at(0)
        return args.at(0)

    def _capture(self, m: Machine, outer: Args) -> Value:
        target = outer.get(0)
        if target is None:
            return Native(lambda m, args: self._capture(m, outer.behind(args.at(0))))

        def call(m: Machine, args: Args) -> Value:
            function, named = function_of(m, target), dict(args.keywords)
            config = self.config and self.config.select(m, text_of(outer.get(None, "prefix")) or "")
            for name in (it.arg for it, _ in function.parameters()[len(args.positional) :]) if function else ():
                if config and config.contains(m, Const(name)):
                    named.setdefault(name, config.item(m, Const(name)))
                elif name.startswith("_"):
                    named.setdefault(name, config if config and name == "_config" else foreign())
            return target.call(m, Args(args.positional, named))

        return Method(call, {"__wrapped__": target})

    def _set_main(self, m: Machine, args: Args) -> Value:
        self.main = self._capture(m, args)
        return self.main

    def _set_and_run_main(self, m: Machine, args: Args) -> Value:
        main = self._set_main(m, args)
        if not m.frame.module.lazy:
            self._run_command_line(m, Args([]))
        return main

    def _run_command_line(self, m: Machine, args: Args) -> Value:
        words = grammar.words_of(args.at(0))[1:] if args.positional else grammar.command_line(m)
        updates = Node(m, ATTRIBUTE_DICTIONARY)
        settings = words[words.index("with") + 1 :] if "with" in words else []
        for key, _, word in (setting.partition("=") for setting in settings if "=" in setting):
            updates.put(m, key, to_value(m, decoded(word)))
        chosen = [setting for setting in settings if "=" not in setting and not grammar.is_flag(setting)]
        start = () if "with" in words else ("with",)
        for name in [name for name in self.named if name not in chosen]:
            invocation_of(m).offer(Alternative("named configuration", (*start, name)))
        return self._start(m, updates, [self.named.get(name) or Const(name) for name in chosen], start)

    def _run(self, m: Machine, args: Args) -> Value:
        return self._start(m, Node(m, ATTRIBUTE_DICTIONARY).filled(m, args.at(1, "config_updates")), [], None)

    def _start(self, m: Machine, updates: Node, chosen: list[Value], start: tuple[str, ...] | None) -> Value:
        fixed = Node(m, ATTRIBUTE_DICTIONARY)
        for layer in chosen:
            fixed.merge(m, _evaluated(m, layer, fixed, updates))
        fixed.merge(m, updates)
        self.config = config = Node(m, ATTRIBUTE_DICTIONARY)
        config.set_attribute(m, "seed", foreign())
        for layer in self.layers:
            config.merge(m, _evaluated(m, layer, config, fixed))
        config.merge(m, fixed)
        if start is not None:
            offer_overrides(m, config, start, ("False", "True"))
        return self.main.call(m, Args([])) if self.main else NONE


def _evaluated(m: Machine, layer: Value, earlier: Node, fixed: Node) -> Value:
    """A function's variables are its settings. One that is fixed from outside ignores what is assigned to it."""
    if text_of(layer) is not None:
        data = load_path(m, layer, format_for(layer, YAML))
        return foreign() if data is UNREAD else to_value(m, data)
    if not isinstance(layer, Function) or isinstance(layer.node, ast.Lambda):
        return layer
    frame = Frame(layer.scope.module, layer.scope, m.path, m.steps)
    frame.called_from, frame.depth = m.here(), m.frame.depth + 1
    frame.names.update({argument.arg: earlier.item(m, Const(argument.arg)) for argument, _ in layer.parameters()})
    with m.at(layer.node, frame):
        for statement in layer.node.body:
            m.block([statement])
            for name, value in frame.names.items():
                given = fixed.raw(name)
                frame.names[name] = value if given is None or isinstance(given, Node) else given
    return Mapping(m, {name: value for name, value in frame.names.items() if not name.startswith("_")})


SACRED.function("Experiment")(lambda m, args: _Experiment())
