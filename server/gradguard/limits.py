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
    loop_steps: int = 40_000  # a loop over known items that has cost this much goes straight to its last

    many_flags: int = 8  # a module with more, whose steps ran out, is tried again with its defaults
    runaways: int = 2  # calls that are given up for their cost, before the run is
    side_call_steps: int = 250  # for a call into another file that is handed no tensor and makes none
    script_side_call_steps: int = 20_000  # a script builds its configuration that way
    factory_steps: int = 3000  # one that makes a layer from its name may search a registry first
    hook_steps: int = 600  # for a metaclass, `__init_subclass__` or a long decorator
    sample_steps: int = 1500  # for a dataset's item that has no graph

    # Conditions.
    condition_work: int = 600  # nodes that one operation visits before its result is folded
    condition_nodes: int = 100_000  # each time that the table grows by this, that work is halved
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
    star_imports: int = 30  # past this many in a module, only those named like the wanted name are searched

    # The tape.
    writes_checked: int = 64  # after one save: later ones repeat the story

    # Fixes. Past these, a fix must be right whoever the callers are.
    trial_launches: int = 12  # besides those that a check runs: scripts that only evaluate, and other flags
    trial_steps: int = 100_000  # of those together, since each is run again for every rewrite that is tried
    fix_rewrites: int = 12  # in one fix
    fix_trials: int = 80  # for one finding
    digest_values: int = 32  # that a tensor may hold on different paths, before they are numbered as one

    # Data files, such as configurations.
    data_characters: int = 1_000_000
    data_nodes: int = 50_000  # with aliases expanded, so that an alias bomb ends quickly
    data_depth: int = 50  # of nesting, and of files or values that refer to each other
    folders: int = 500  # searched for configuration files: a data set may have a million


LIMITS = Limits()
