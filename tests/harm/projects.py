"""Random faulty projects in which a careless fix does harm.

They add to the random programs what a rewrite must not disturb: loss terms that reach the same weights,
accumulators, second names that are read late or only under a flag, other dtypes, and a second script.
"""

import re
from dataclasses import dataclass
from random import Random

from tests.differential import vocabulary as words
from tests.differential.generator import FLOATS, HEADER, Variable, Writer

SCRATCH = "scratch"  # starts the name of a leaf that is meant as a place to compute in
SAVING = ["{T}.sigmoid()", "{T}.tanh()", "torch.relu({T})", "{T}.exp()", "{T}.softmax(-1)"]
USES = ["{T} * {T}", "{T}.sin()", "{T}.pow(2)", "{T} * {X}"]
PLAIN_WRITES = ["{T} += {X}", "{T} *= 2", "{T} -= 0.5", "{T}.mul_({X})", "{T}.relu_()", "F.relu({T}, inplace=True)"]
OTHER_DTYPES = ["{X}.double()", "{X}.bfloat16()", "{X}.long()", "torch.from_numpy(numpy.ones(1))[0]"]
READS = [
    "print({})",
    "print({})",
    'print(f"{{{}.sum():.3f}}")',
    'print("%.3f" % {}.mean())',
    "print({0}.shape, {0}.dtype)",
    'torch.save({{"kept": {}}}, "state.pt")',
    "print(unfollowed({}))",
]


@dataclass(frozen=True)
class Project:
    files: dict
    launches: tuple  # each a script and its arguments


def project(seed, number):
    return ProjectWriter(Random(f"{seed}/{number}")).project()


class ProjectWriter(Writer):
    def __init__(self, random):
        super().__init__(random)
        self.write_weight, self.has_option, self.afterwards = 3, False, []

    def project(self):
        self.emit("import numpy\nfrom outside import keep, kept, unfollowed")
        self.set_up()
        for _ in range(self.pick([0, 0, 1, 1, 2])):
            self.pick([self.helper, self.module_class])()
        files, launches, header = {}, [("main.py",)], HEADER
        if self.chance(0.4):
            files["parts.py"], header = HEADER + self.take_lines(), HEADER + "from parts import *\n"
            variables = list(self.variables)
            self.evaluation()
            files["evaluate.py"], self.variables = header + self.take_lines(), variables
            launches.append(("evaluate.py",))
        if self.chance(0.25):
            self.has_option = True
            self.emit("import argparse\nparser = argparse.ArgumentParser()")
            self.emit('parser.add_argument("--other", action="store_true")\noptions = parser.parse_args()')
            launches.append(("main.py", "--other"))
        self.make_optimizers()
        self.training_loop() if self.chance(0.2) else self.round()
        return Project(files | {"main.py": header + self.take_lines()}, tuple(launches))

    def take_lines(self):
        lines, self.lines = self.lines, []
        return "\n".join(lines) + "\n"

    def evaluation(self):
        """Calls everything with gradients off, and reads what it passed in."""
        cast = self.pick(["", "", "", ".double()", ".bfloat16()"])
        for module in self.modules:
            self.emit(f"{module}{cast}.eval()")
        self.emit("with torch.no_grad():")
        with self.block():
            self.emit("pass")
            for template, _ in dict.fromkeys(self.calls):
                if template.startswith(("helper", "block")):
                    self.emit(f"given = torch.randn(4, 4){cast}")
                    self.emit(f"print({template.replace('{M}', 'given')})" + "\nprint(given)" * self.chance(0.6))

    def test(self):
        return (
            self.pick(["options.other", "not options.other"])
            if self.has_option and self.chance(0.6)
            else super().test()
        )

    def function_body(self, parameters, extra=()):
        with self.block(in_function=True, afterwards=[]):
            self.variables = [*extra, *(Variable(name, "M") for name in parameters)]
            self.statements(self.pick([0, 1, 2]))
            self.pick([self.fault, self.fault, self.write])()
            if extra and self.chance(0.3):
                self.emit(f"if not self.training:\n    return {self.operand('M')} + {self.operand('M')}")
            self.emit(f"return {self.variable('M').name}")

    def fault(self):
        """A tensor that is saved, perhaps given a second name, and then written."""
        shape = self.variable(FLOATS).shape
        source = self.variable(shape)
        if self.leaves and not self.in_function and self.chance(0.7):
            shape, source = "M", Variable(f"({self.leaves[0]} + {self.operand('M')})", "M")
        if self.chance(0.6):
            target = self.define(self.fill(self.pick(SAVING), source), shape)
        else:
            target = source if self.in_function and not source.touchy else self.define(f"{source.name} + 1", shape)
            self.define(self.fill(self.pick(USES), target), shape)
        for _ in range(self.pick([0, 1, 1, 2])):
            self.second_name(target)
        templates = self.pick([PLAIN_WRITES, PLAIN_WRITES, words.WRITES, words.WRITES_BY_SHAPE[shape] or PLAIN_WRITES])
        template = self.pick(templates)
        if self.chance(0.15):
            template = self.pick(["{T} += ", "{T} *= "]) + self.pick(OTHER_DTYPES)
        elif shape == "M" and self.chance(0.08):
            template = self.pick(["for row in {T}:\n    row += {V}", "{T}.unsqueeze_(0)\n{T} = {T}[0]"])
        others = [variable for variable in self.variables if variable != target]
        variables, self.variables = self.variables, others
        self.emit(self.fill(template, target))
        self.variables = [*(variable for variable in variables if variable != target), target]

    def second_name(self, target):
        name = self.name("other")
        kind = self.pick(["name", "name", "list", "dict", "view", "outside", "closure", "retained", "flag"])
        if kind == "retained" and not self.in_function:
            self.emit(f"if {target.name}.requires_grad:\n    {target.name}.retain_grad()")
            self.afterwards.append(f"print({target.name}.grad)")
        elif kind == "outside":
            self.emit(f"keep({target.name})")
            self.afterwards.append("print(kept)")
        elif kind == "closure":
            self.emit(f"{name} = (lambda held: lambda: held)({target.name})")
            self.afterwards.append(f"print({name}())")
        else:
            chosen = f"{{0}} if {self.test()} else {{0}} + 1" if kind == "flag" else "{}"
            forms = {"list": ("[{}]", "[0]"), "dict": ('{{"a": {}}}', "['a']"), "view": ("{}[...]", "")}
            made, item = forms.get(kind, (chosen, ""))
            self.emit(f"{name} = {made.format(target.name)}")
            self.afterwards += [self.pick(READS).format(name + item)] * self.chance(0.5)
            self.variables += [Variable(name + item, target.shape)] * self.chance(0.4)

    def accumulator(self):
        name, owner = self.name(SCRATCH), self.pick([*(f"{each}.parameters()" for each in self.modules), None])
        if self.chance(0.6):
            self.emit(f"{name} = torch.tensor(0.0, requires_grad=True)")
            self.emit(
                f"for p in {owner or f'[{self.leaves[0]}]'}:\n    {name} += p.{self.pick(['abs()', 'pow(2)'])}.sum()"
            )
            self.variables.append(Variable(name, "S"))
        else:
            self.emit(f"{name} = torch.zeros(4, 4, requires_grad=True)")
            change = self.pick(["{T}[0] = {V}", "{T} += {M}", "{T}.add_({M})", "{T}[1] += {V}", "{T} += 2\n{T} *= {M}"])
            self.emit(self.fill(change, Variable(name, "M")))
            self.variables.append(Variable(name, "M"))

    def round(self, carried=None):
        self.define(f"{self.leaves[0]} * {self.operand('M')}", "M")
        for template, shape in dict.fromkeys(self.calls):
            if template.startswith(("helper", "block")):
                self.define(self.fill(template.replace("{M}", self.pick(["{M}", "{M}.tanh()", "{M} + 1"]))), shape)
        self.statements(self.pick([0, 1, 2]))
        self.pick([self.fault] * 4 + [self.accumulator])()
        self.statements(self.pick([0, 0, 1, 2]))
        if self.has_option:
            self.emit(f"if options.other:\n    {self.pick(READS).format(self.variable(FLOATS).name)}")
        if carried:
            self.emit(f"{carried} = {self.variable('M').name}.detach()")
        for _ in range(self.pick([0, 0, 0, 1])):
            self.backward(retains=True)
        self.backward(retains=False)
        for line in self.afterwards:
            self.emit(line)
        if self.chance(0.5):
            self.update()
        self.variables = [variable for variable in self.variables if variable.lasting]

    def backward(self, retains):
        floats = [variable for variable in self.variables if variable.shape in FLOATS]
        chosen = [*floats[-3:], *(self.variable(FLOATS) for _ in range(self.pick([0, 1, 3])))]
        terms = [variable.name + self.pick([".sum()", ".mean()", ".pow(2).mean()"]) for variable in chosen]
        loss, keeps = self.name("loss"), "retain_graph=True" * retains
        self.emit(f"{loss} = {' + '.join(terms)} + {self.leaves[0]}.sum()")
        if self.chance(0.12):
            inputs = f"[each for each in [{self.variable(FLOATS).name}, {self.leaves[0]}] if each.requires_grad]"
            self.emit(f"print(torch.autograd.grad({loss}, {inputs}, allow_unused=True, {keeps}))")
        else:
            self.emit(f"{loss}.backward({keeps})\nprint({loss})")

    def update(self):
        if self.chance(0.3):
            change = self.pick(["p -= 0.1 * p.grad", "p.mul_(0.99)", "p.clamp_(-1, 1)"])
            self.emit(f"for p in [{', '.join(self.leaves)}]:\n    if p.grad is not None:\n        {change}")
        else:
            super().update()


def with_writable_scratch(text):
    return re.sub(rf"({SCRATCH}\d+ = torch\.\w+\(.*requires_grad=True\))", r"\1.clone()", text)
