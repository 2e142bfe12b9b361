"""Every cap that can change a verdict, with its reason. Meeting one leaves a gap of the kind "limit"."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    # Budgets count steps of the interpreter, not time, so that results repeat.
    script_steps: int = 600_000
    class_steps: int = 30_000
    method_steps: int = 20_000
    function_steps: int = 10_000
    steps_per_line: int = 40  # a long definition earns more
    costly_steps: int = 1000  # a loop whose pass costs more runs no pass that is unlikely to show anything new
    heavy_steps: int = 10_000  # a pass of training that costs more is made twice, in one epoch
    heavy_passes_to_evaluate: int = 3  # what a call without gradients may cost, between steps
    loop_steps: int = 40_000  # a loop over known items that has cost this much goes straight to its last

    idle_steps: int = 400  # during training, a longer call or loop that does nothing for it is not followed further
    patient_idle_steps: int = 4000  # the same, for a call that gives tensors, and before anything is called safe
    idle_folds: int = 12  # a call that folds more conditions, and does nothing for training, is given up
    many_flags: int = 8  # a module with more, whose steps ran out, is tried again with its defaults
    runaways: int = 2  # calls that are given up for their cost, before the run is
    side_call_steps: int = 250  # for a call into another file that is handed no tensor and makes none
    script_side_call_steps: int = 20_000  # a script builds its configuration that way
    package_steps: int = 2000  # for a call into an installed package that records no graph and builds no module
    factory_steps: int = 3000  # one that makes a layer from its name may search a registry first
    hook_steps: int = 600  # for a metaclass, `__init_subclass__` or a long decorator
    sample_steps: int = 1500  # for a dataset's item that has no graph

    # Conditions.
    condition_variables: int = 12  # a test, or a choice of plain values, that hangs on more is folded
    condition_work: int = 300  # nodes that one operation visits before its result is folded
    condition_nodes: int = 100_000  # each time that the table grows by this, that work is halved
    nodes_per_step: int = 6  # what visiting them costs of a run's budget
    least_condition_work: int = 40

    # Values.
    options: int = 8  # of one value: each multiplies the work of every use
    items: int = 2000  # of a list or a dictionary
    repeats: int = 16  # `[x] * n` is spelt out up to here, and counted beyond
    bits: int = 256  # of a folded integer
    text: int = 2000  # characters of a folded string

    # Calls and loops.
    short_loop: int = 3  # a loop of at most this many passes runs as it is
    script_short_loop: int = 6
    wrapper_statements: int = 14  # a longer wrapper documents, logs or checks, unless it speaks of gradients
    call_depth: int = 60
    recursion: int = 4  # calls of one function on the stack
    breadth: int = 48  # passes of nested loops together, past which short loops are sampled too
    one_pass_breadth: int = 400  # and past which a loop runs once
    python_recursion: int = 6000  # each call in the checked code takes the interpreter about twenty frames

    # Imports.
    eager_modules: int = 30  # initialised on import; the others wait for a lookup that needs them
    registering_files: int = 40  # that are parsed for one key of a registry, those named like it first
    star_imports: int = 30  # past this many in a module, only those named like the wanted name are searched

    # What is run for one file.
    scripts: int = 6  # that import it
    computed_importers: int = 2  # scripts that may import it by a computed name
    using_scripts: int = 3  # that do not train, and are run only to excuse a warning
    starting_launches: int = 4  # of a script whose defaults do not get to a backward
    launches: int = 8  # toward the lines that are still not reached
    launch_steps: int = 1_000_000  # of all its launches together
    fruitless_steps: int = 75_000  # of those that reach no new line
    ready_launch_steps: int = 40_000  # past these, another script runs only for a line that is still open
    exploring_steps: int = 3000  # for changing one option at a time, with no line in mind; the rest change together
    questioning_steps: int = 150_000  # the same, before a write is called safe
    watched_launches: int = 2  # that the hover on a variable reads
    callers: int = 3  # of one definition
    caller_files: int = 2
    caller_depth: int = 3
    callers_per_file: int = 8
    neighbours: int = 20  # files in a folder that are searched for an argument's class
    argument_depth: int = 2  # of objects that are built to stand for arguments

    # In the editor. These change what comes first, and not the result.
    steps_worth_waiting: int = 3000  # a check whose launches and callers take more tells what it finds as it goes
    early_definitions: int = 3  # of those that one edit changed

    # Finding scripts, from their imports.
    import_depth: int = 5
    imported_files: int = 150
    large_library: int = 40  # files that a script imports
    hub_imports: int = 12  # importing one name from an `__init__` that gathers more does not use the others

    # The tape.
    writes_checked: int = 64  # after one save: later ones repeat the story
    many_steps: int = 10  # in fewer, graphs that are kept and gradients that pile up are only worth a note

    # Fixes. Past these, a fix must be right whoever the callers are.
    trial_launches: int = 12  # besides those that a check runs: scripts that only evaluate, and other flags
    trial_importers: int = 500  # of the edited file: through its hubs, all of a large library imports it
    trial_steps: int = 100_000  # of those together, since each is run again for every rewrite that is tried
    fix_rewrites: int = 12  # in one fix
    fix_trials: int = 80  # for one finding
    fix_steps: int = 1_800_000  # of those trials together: three whole scripts
    digest_values: int = 32  # that a tensor may hold on different paths, before they are numbered as one

    backtracking: int = 10**8  # ways in which a regular expression of the checked code could match, at worst

    # Data files, such as configurations.
    data_characters: int = 1_000_000
    data_nodes: int = 50_000  # with aliases expanded, so that an alias bomb ends quickly
    data_depth: int = 50  # of nesting, and of files or values that refer to each other
    folders: int = 500  # searched for configuration files: a data set may have a million


LIMITS = Limits()
