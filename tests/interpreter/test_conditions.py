"""The algebra of conditions, against truth tables."""

import random

import pytest
from gradguard.interpreter.conditions import FALSE, TRUE, Logic, Variable

COUNT = 7
ROWS = range(1 << COUNT)
ALL = frozenset(ROWS)


def formulas(logic, seed, amount=60):
    """Random conditions, each with the rows of the truth table on which it holds."""
    chance = random.Random(seed)
    made = [(FALSE, frozenset()), (TRUE, ALL)]
    made += [(logic.fresh(Variable("branch", str(n))), frozenset(r for r in ROWS if r >> n & 1)) for n in range(COUNT)]
    for _ in range(amount):
        (a, rows_a), (b, rows_b), (c, rows_c) = (chance.choice(made[2:]) for _ in range(3))
        made.append(
            chance.choice(
                [
                    (logic.both(a, b), rows_a & rows_b),
                    (logic.either(a, b), rows_a | rows_b),
                    (logic.without(a, b), rows_a - rows_b),
                    (logic.negate(a), ALL - rows_a),
                    (logic.select(a, b, c), rows_a & rows_b | rows_c - rows_a),
                ]
            )
        )
    return made


def row_condition(logic, made, row):
    cond = TRUE
    for n in range(COUNT):
        variable = made[2 + n][0]
        cond = logic.both(cond, variable if row >> n & 1 else logic.negate(variable))
    return cond


def table(logic, made, cond):
    return frozenset(row for row in ROWS if logic.meets(cond, row_condition(logic, made, row)))


@pytest.mark.parametrize("seed", range(6))
def test_every_question_has_the_truth_tables_answer(seed):
    logic = Logic()
    made = formulas(logic, seed)
    assert logic.folds == 0
    for a, rows_a in made:
        assert table(logic, made, a) == rows_a
        for b, rows_b in made:
            assert (a == b) == (rows_a == rows_b)
            assert logic.meets(a, b) == bool(rows_a & rows_b)
            assert logic.implies(a, b) == (rows_a <= rows_b)
            assert logic.both(logic.given(a, b), b) == logic.both(a, b)


@pytest.mark.parametrize("seed", range(6))
def test_quantifiers_and_witnesses(seed):
    logic = Logic()
    made = formulas(logic, seed)
    for cond, rows in made:
        variants = [{row & ~5 | bits for bits in (0, 1, 4, 5)} for row in ROWS]
        every, some = (ask(cond, lambda variable: variable.text in "02") for ask in (logic.for_all, logic.for_some))
        assert table(logic, made, every) == {row for row in ROWS if variants[row] <= rows}
        assert table(logic, made, some) == {row for row in ROWS if variants[row] & rows}
        if rows:
            way = TRUE
            for _, _, literal in logic.witness(cond):
                way = logic.both(way, literal)
            assert way != FALSE
            assert logic.implies(way, cond)


@pytest.mark.parametrize("seed", range(6))
def test_a_fold_rules_out_nothing_that_can_happen(seed):
    logic = Logic(work=3)
    made = formulas(logic, seed)
    assert logic.folds > 0
    logic.work = 10_000
    for cond, rows in made:
        assert table(logic, made, cond) >= rows


def test_the_arms_of_a_test_exclude_each_other_after_a_fold():
    logic = Logic()
    made = formulas(logic, seed=1)
    first, second = sorted((cond for cond, _ in made), key=lambda cond: len(logic.variables_of(cond)))[-2:]
    test = logic.fresh(Variable("branch", "newest"))
    then, otherwise = logic.both(test, first), logic.without(first, test)
    logic.work = 2
    then, otherwise = logic.both(then, second ^ 1), logic.both(otherwise, second ^ 1)
    assert logic.folds > 0
    assert FALSE not in (then, otherwise)
    assert not logic.meets(then, otherwise)
