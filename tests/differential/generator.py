"""Random PyTorch scripts, about half of which break autograd.

The writer knows nothing of what operations save. It only steers away from faults that are certain, such as a write to a
leaf, and takes each such risk now and then, so that few programs hold more than one fault.
"""

import re
from contextlib import contextmanager
from dataclasses import dataclass, replace
from random import Random

from hypothesis import strategies

from tests.differential import vocabulary as words

HEADER = "import torch\nimport torch.nn.utils.prune\nimport torch.nn.functional as F\nfrom torch import nn\n\n"
FLOATS = "MMMMMMVVHCS"
RISK = 0.04
MAX_DEPTH = 2


def programs():
    """Each is drawn from one seed: the mutations that hypothesis makes of single choices would give near copies."""
    return strategies.binary(min_size=16, max_size=16).map(lambda seed: Writer(Random(seed)).program())


@dataclass(frozen=True)
class Variable:
    name: str
    shape: str
    lasting: bool = False  # it has no graph, so any number of backwards may use it
    touchy: bool = False  # a leaf, an expansion or the like


class Writer:
    def __init__(self, random):
        self.random, self.lines, self.depth, self.count = random, [], 0, 0
        self.variables, self.leaves, self.calls, self.modules, self.optimizers, self.flags = [], [], [], [], [], []
        self.indices, self.nesting = [], 0
        self.in_function = self.in_loop = self.in_mode = self.in_training = False
        self.write_weight = random.choice([4, 6, 8])

    def program(self):
        self.set_up()
        for _ in range(self.random.choice([0, 1, 1, 2])):
            self.pick([self.helper, self.helper, self.module_class, self.module_class, self.custom_function])()
        self.make_optimizers()
        if self.chance(0.2):
            self.emit("def main():")
            with self.block():
                self.variables = [replace(variable, name=self.local_copy(variable)) for variable in self.variables]
                self.phases()
            self.emit('if __name__ == "__main__":\n    main()')
        else:
            self.phases()
        return HEADER + "\n".join(self.lines) + "\n"

    def pick(self, options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def emit(self, text):
        self.lines += ["    " * self.depth + line for line in text.split("\n")]

    @contextmanager
    def block(self, **state):
        """What a block defines is not used after it; it may rebind what was there."""
        before = {key: getattr(self, key) for key in state}
        variables, indices = list(self.variables), list(self.indices)
        vars(self).update(state)
        self.depth += 1
        yield
        self.depth -= 1
        vars(self).update(before, variables=variables, indices=indices)

    def variable(self, shapes, *, written=False):
        careful = written and not self.chance(RISK)
        found = [v for v in self.variables if v.shape in shapes and not (careful and v.touchy)]
        return self.pick(found[-4:] if self.chance(0.6) else found) if found else None

    def operand(self, shape):
        found = self.variable(shape)
        if found and not self.chance(0.06):
            return found.name
        self.nesting += 1
        nests = self.nesting <= MAX_DEPTH and self.chance(0.7)
        expression = self.computed(shape) if nests else self.pick(words.SOURCES[shape])
        self.nesting -= 1
        return f"({expression})"

    def fill(self, template, target=None):
        def slot(match):
            if match[1] == "T":
                return target.name
            return self.operand(target.shape if match[1] == "X" else match[1])

        if self.indices and target and target.shape in "MV" and self.chance(0.6):
            template = template.replace("{T}[0]", f"{{T}}[{self.pick(self.indices)} % 4]")
        return re.sub(r"\{([A-Z])\}", slot, template)

    def computed(self, shape):
        calls = [template for template, result in self.calls if result == shape]
        target = self.variable(shape)
        if calls and self.chance(0.35):
            return self.fill(self.pick(calls))
        if target and shape == "M" and self.chance(0.15):
            return self.fill(self.pick(words.table_calls()[0]), target)
        if target and shape in FLOATS and self.chance(0.6):
            return self.fill(self.pick([t for t in words.POINTWISE if shape != "S" or "{V}" not in t]), target)
        return self.fill(self.pick(words.COMPUTED[shape]))

    def define(self, expression, shape, **facts):
        variable = Variable(self.name(shape.lower()), shape, **facts)
        self.emit(f"{variable.name} = {expression}")
        self.variables.append(variable)
        return variable

    def local_copy(self, variable):
        self.emit(f"{(name := self.name(variable.shape.lower()))} = {variable.name}")
        return name

    # Set-up

    def set_up(self):
        for shape in "M" + self.pick(["", "B", "I", "BI", "M"]):
            self.define(self.pick(words.SOURCES[shape]), shape, lasting=True)
        for shape in "M" + self.pick(["", "M", "V"]):
            size = "4, 4" if shape == "M" else "4"
            forms = [
                "torch.randn({}, requires_grad=True)",
                "nn.Parameter(torch.randn({}))",
                "torch.rand({}).requires_grad_()",
            ]
            self.leaves.append(self.define(self.pick(forms).format(size), shape, lasting=True, touchy=True).name)
        for _ in range(self.random.randint(0, 3)):
            self.modules.append(self.layer(""))
            if self.chance(0.12):
                self.emit(f"{self.modules[-1]}.{self.pick(['eval()', 'requires_grad_(False)'])}")
        for _ in range(self.random.randint(0, 2)):
            self.flags.append(self.name("flag"))
            self.emit(f"{self.flags[-1]} = {self.chance(0.5)}")

    def layer(self, owner):
        name = owner + self.name("layer")
        if self.chance(0.35):
            kinds = [
                words.WRITING_LAYERS if self.chance(0.15) else words.PLAIN_LAYERS for _ in range(self.pick([1, 2, 3]))
            ]
            built = f"nn.Sequential(nn.Linear(4, 4), {', '.join(map(self.pick, kinds))})"
            calls = words.WEIGHTED_LAYERS["nn.Linear(4, 4)"]
        else:
            built = "nn.Linear(4, 4)" if self.chance(0.3) else self.pick(list(words.WEIGHTED_LAYERS))
            calls = words.WEIGHTED_LAYERS[built]
        self.emit(f"{name} = {built}")
        if built.startswith("nn.Linear") and self.chance(0.3):
            self.emit(self.pick(words.DERIVATIONS).format(name))
            calls = [*calls, ("F.linear({M}, {L}.weight)", "M")] if self.chance(0.2) else calls
        elif built.startswith("nn.Linear") and self.chance(0.3):
            calls = [*calls, ('torch.func.functional_call({L}, {"weight": {M}}, ({M},))', "M")]
        self.calls = self.calls + [(template.replace("{L}", name), shape) for template, shape in calls]
        return name

    def make_optimizers(self):
        leaves = [self.pick(words.NO_LEAVES).format(leaf) if self.chance(RISK / 2) else leaf for leaf in self.leaves]
        owners = [f"{module}.parameters()" for module in self.modules] + [f"[{leaf}]" for leaf in leaves]
        self.random.shuffle(owners)
        while owners and self.chance(0.7) and len(self.optimizers) < 2:
            owned = [owners.pop() for _ in range(self.random.randint(1, len(owners)))]
            joined = " + ".join(f"list({owner})" for owner in owned)
            groups = "[" + ", ".join(f'{{"params": {owner}}}' for owner in owned) + "]"
            parameters = owned[0] if len(owned) == 1 else self.pick([joined, groups])
            self.optimizers.append(self.name("optimizer"))
            self.emit(f"{self.optimizers[-1]} = torch.optim.{self.pick(words.OPTIMIZERS).replace('{P}', parameters)}")

    def function_body(self, parameters, extra=()):
        with self.block(in_function=True):
            self.variables = [*extra, *(Variable(name, "M") for name in parameters)]
            self.statements(self.random.randint(1, 4))
            self.emit(f"return {self.variable('M').name if self.chance(0.6) else self.computed('M')}")

    def helper(self):
        name, parameters = self.name("helper"), [self.name("a") for _ in range(self.pick([1, 2]))]
        if self.chance(0.08):
            self.emit("@torch.no_grad()")
        self.emit(f"def {name}({', '.join(parameters)}):")
        self.function_body(parameters)
        self.calls = self.calls + 2 * [(f"{name}({', '.join(['{M}'] * len(parameters))})", "M")]

    def module_class(self):
        name, instance = self.name("Block"), self.name("block")
        self.emit(f"class {name}(nn.Module):")
        with self.block(calls=[]):
            self.emit("def __init__(self):")
            with self.block():
                self.emit("super().__init__()\nself.scale = nn.Parameter(torch.ones(4))")
                self.emit('self.register_buffer("state", torch.ones(4, 4))')
                for _ in range(self.pick([1, 2])):
                    self.layer("self.")
            self.emit("def forward(self, x):")
            self.function_body(["x"], [Variable("self.scale", "V", True, True), Variable("self.state", "M", True)])
        self.emit(f"{instance} = {name}()")
        self.modules.append(instance)
        self.calls = self.calls + 2 * [(f"{instance}({{M}})", "M")]

    def custom_function(self):
        name, (forward, backward) = self.name("Function"), self.pick(words.FUNCTIONS)
        self.emit(f"class {name}(torch.autograd.Function):")
        for signature, body in (("forward(ctx, x)", forward), ("backward(ctx, grad)", backward)):
            self.emit(f"    @staticmethod\n    def {signature}:" + "".join(f"\n        {line}" for line in body))
        argument = "{M} + 1" if "mark_dirty" in forward[0] and self.chance(0.7) else "{M}"
        self.calls = self.calls + [(f"{name}.apply({argument})", "M")]

    # Forward passes

    def statements(self, count):
        kinds = {self.compute: 10, self.rebind: 2, self.view: 4, self.write: self.write_weight, self.detach: 1}
        kinds |= {self.container: 0.7, self.unpack: 0.4, self.move: 0.4}
        if not self.in_function and not self.in_mode:
            kinds[self.gradient] = 0.6
        if self.depth <= MAX_DEPTH:
            kinds |= {self.branch: 1.2, self.loop: 0.8, self.grad_mode: 1, self.autocast: 0.6}
        if self.in_loop and not self.in_mode:
            kinds[self.leave_loop] = 0.4
        for statement in self.random.choices(list(kinds), list(kinds.values()), k=count):
            statement()

    def compute(self):
        shape = self.pick(FLOATS + FLOATS + "BI")
        self.define(self.computed(shape), shape)

    def rebind(self):
        found = [v for v in self.variables if not v.lasting and not v.touchy]
        if not found:
            return self.compute()
        target = self.pick(found)
        self.emit(f"{target.name} = {self.computed(target.shape)}")

    def view(self):
        views = words.TOUCHY_VIEWS if self.chance(0.15) else words.VIEWS
        shape, result = self.pick([*views, *[("M", "M")] * 3 * (views is words.VIEWS)])
        if not (base := self.variable(shape)):
            return self.compute()
        touchy = base.touchy or views is words.TOUCHY_VIEWS
        self.define(self.fill(self.pick(views[shape, result]), base), result, touchy=touchy)

    def detach(self):
        base = self.variable(FLOATS)
        form = self.pick(["detach()", "detach()", "data", "detach().requires_grad_()"])
        self.define(f"{base.name}.{form}", base.shape, touchy="requires" in form)

    def write(self):
        target = self.variable(FLOATS + "BI", written=not self.in_mode)
        if target is None or (target.lasting and not self.in_mode and self.chance(0.6)):
            return self.compute()
        templates = words.WRITES_BY_SHAPE[target.shape]
        if target.shape in FLOATS and (not templates or self.chance(0.6)):
            templates = words.OUT_WRITES if self.chance(0.2 if self.in_mode else 0.01) else words.WRITES
        if target.shape == "M" and self.chance(0.12):
            templates = words.table_calls()[1]
        # The target is seldom its own operand.
        variables = self.variables
        others = [v for v in variables if v != target]
        if any(v.shape == "M" for v in others) and not self.chance(RISK):
            self.variables = others
        self.emit(self.fill(self.pick(templates), target))
        self.variables = variables

    def container(self):
        name, first, second = self.name("held"), self.variable("M"), self.variable("M")
        built, item = self.pick([("[{}, {}]", "[1]"), ("[{}, {}]", "[-1]"), ('{{"a": {}, "b": {}}}', '["b"]')])
        self.emit(f"{name} = {built.format(first.name, second.name)}")
        self.variables.append(Variable(name + item, "M", touchy=second.touchy))

    def unpack(self):
        first, second = self.name("h"), self.name("h")
        form, touchy = self.pick([("{T}.chunk(2)", True), ("{T}[:2], {T}[2:]", False), ("{T}.split([2, 2])", True)])
        self.emit(f"{first}, {second} = {self.fill(form, base := self.variable('M'))}")
        self.variables += [Variable(name, "H", touchy=touchy or base.touchy) for name in (first, second)]

    def test(self):
        if self.chance(0.35):
            return self.fill(self.pick(words.DATA_TESTS))
        tests = [form.format(flag) for flag in self.flags for form in ("{}", "not {}")]
        tests += [form.format(index) for index in self.indices for form in ("{} == 0", "{} > 0", "{} % 2 == 1")]
        name = self.variable("M").name
        return self.pick([*tests, *tests, f"{name}.requires_grad", f"{name}.dim() == 2", f"{name}.shape[0] > 4"])

    def branch(self):
        for line in [f"if {self.test()}:", "else:"][: self.pick([1, 2])]:
            self.emit(line)
            with self.block():
                self.statements(self.pick([1, 2]))
                self.pick([self.rebind, self.rebind, self.write])()

    def leave_loop(self):
        self.emit(f"if {self.test()}:\n    {self.pick(['break', 'continue'])}")

    @contextmanager
    def looping(self):
        index, passes = self.name("n"), self.pick([1, 2, 2, 3, 3, 4, 12])
        if self.chance(0.15):
            self.emit(f"{index} = -1\nwhile {index} < {passes - 1}:\n    {index} += 1")
        else:
            self.emit(f"for {index} in range({passes}):")
        with self.block(in_loop=True):
            self.indices.append(index)
            yield

    def loop(self):
        gathered = self.name("parts") if self.chance(0.3) else None
        if gathered:
            self.emit(f"{gathered} = [{self.operand('M')}]")
        with self.looping():
            self.statements(self.pick([1, 2, 3]))
            self.emit(f"{gathered}.append({self.operand('M')})") if gathered else self.rebind()
        if gathered:
            self.define(self.pick(["torch.stack({}).mean(0)", "sum({})", "{}[-1]"]).format(gathered), "M")

    def grad_mode(self):
        modes = ["no_grad()"] * 8 + [f"set_grad_enabled({self.pick([*self.flags, False])})", "enable_grad()"]
        mode = "inference_mode()" if self.chance(0.08) else self.pick(modes)
        self.emit(f"with torch.{mode}:")
        self.depth += 1
        outer, self.in_mode = self.in_mode, mode == "no_grad()"
        self.statements(self.pick([1, 2]))
        self.depth, self.in_mode = self.depth - 1, outer

    def autocast(self):
        """What it defines goes on as float32, which copies a result of the lower precision."""
        known = len(self.variables)
        self.emit(f'with torch.autocast("cpu"{self.pick(["", "", ", enabled=False"])}):')
        self.depth += 1
        for _ in range(self.pick([2, 3, 4])):
            self.pick([self.compute, self.compute, self.product, self.product, self.write])()
        self.depth -= 1
        for variable in self.variables[known:]:
            if variable.shape in FLOATS:
                self.emit(f"{variable.name} = {variable.name}.float()")

    def product(self):
        self.define(self.fill(self.pick(["{M} @ {M}", "F.linear({M}, {M}).relu()"])), "M")

    def move(self):
        """The meta device stands for a GPU: nothing comes back from it, but a move there copies."""
        self.emit(f"{self.variable(FLOATS).name}.detach().{self.pick(words.CONVERSIONS)}.mul_(2)")

    def gradient(self):
        point = self.define(
            self.pick([f"{self.leaves[0]} * 2", "torch.randn(4, 4, requires_grad=True)"]), "M", touchy=True
        )
        output, seed = self.fill(self.pick(words.DIFFERENTIATED), point), self.operand("M")
        self.define(f"torch.autograd.grad({output}, {point.name}, {seed}, create_graph=True)[0]", "M", touchy=True)

    # Backward passes

    def phases(self):
        for _ in range(self.pick([1, 1, 2])):
            self.training_loop() if self.chance(0.4) else self.round()

    def round(self, carried=None):
        for form in self.random.sample(["{} + {}", "{} * {}", "torch.tanh({} - {})"], 2):
            self.define(form.format(self.pick(self.leaves), self.operand("M")), "M")
        self.statements(self.random.randint(6, 14))
        if carried:
            self.emit(f"{carried} = {self.variable('M').name}{'.detach()' * self.chance(0.8)}")
        for _ in range(self.pick([0, 0, 0, 1, 1, 2])):
            self.backward(retains=not self.chance(0.15))
            if self.chance(0.25):
                self.update()
            self.statements(self.pick([0, 1, 2]))
        self.backward(retains=self.chance(0.2))
        if self.chance(0.7):
            self.update()
        self.forget_graphs()

    def forget_graphs(self):
        self.variables = [v for v in self.variables if v.lasting or self.chance(RISK)]

    def training_loop(self):
        carried = self.define("torch.zeros(4, 4)", "M").name if self.chance(0.5) else None
        self.emit("total, history = 0, []")
        with self.looping():
            self.in_loop, self.in_training = False, True
            self.round(carried)
        self.in_training = False
        self.forget_graphs()

    def backward(self, retains):
        terms = [self.variable(FLOATS).name + self.pick([".sum()", ".mean()"]) for _ in range(self.pick([2, 3, 5, 7]))]
        leaf, loss = self.pick(self.leaves), self.name("loss")
        if self.chance(0.15):  # with no leaf in it, the loss may have no graph, or may not lead to the leaf
            terms = terms[: self.pick([1, 2])]
        else:
            terms.append(f"{leaf}.sum()")
        terms = [self.pick(words.CUTS).format(term) if self.chance(RISK) else term for term in terms]
        self.emit(f"{loss} = {' + '.join(terms)}")
        if self.chance(RISK / 2):
            self.emit(f"{loss} = {self.pick(words.CUTS + words.CURED).format(loss)}")
        if self.in_training and self.chance(0.15):
            self.emit(self.pick(words.LOGGING).format(loss))
        if self.chance(RISK / 2):
            leaf = self.pick(words.NO_LEAVES).format(leaf)
        keeps = [self.pick(["retain_graph=True"] * 5 + ["create_graph=True"])] * retains
        calls = [(f"{loss}.backward", [])] * 7 + [(f"{loss}.backward", [f"inputs=[{leaf}]"])]
        call, arguments = self.pick(
            [*calls, ("torch.autograd.grad", [loss, leaf]), ("torch.autograd.backward", [loss])]
        )
        self.emit(f"{call}({', '.join(arguments + keeps)})")
        if self.chance(RISK / 2) and call != "torch.autograd.grad":
            self.emit(f"{self.variable('M').name}.grad.norm()")

    def update(self):
        if self.optimizers and self.chance(0.8):
            optimizer = self.pick(self.optimizers)
            step = f"{optimizer}.step()" + f"\n{optimizer}.zero_grad()" * self.chance(0.7)
            if self.chance(RISK):
                step = f"{optimizer}.zero_grad()\n{step}"
            if self.chance(0.15):
                step = f"if {self.test()}:\n    " + step.replace("\n", "\n    ")
            return self.emit(step)
        owner = self.pick([f"{module}.parameters()" for module in self.modules] + [f"[{', '.join(self.leaves)}]"])
        change = self.pick(["if p.grad is not None:\n            p -= 0.1 * p.grad", "p.mul_(0.99)", "p.clamp_(-1, 1)"])
        self.emit(f"with torch.no_grad():\n    for p in {owner}:\n        {change}")
