from gradguard.rules.rule import Rule

RULE = Rule(
    name="invalid-syntax",
    summary="a file that does not parse",
    explanation="""\
The file is not checked; the others are. gradguard reads the syntax of the Python that it runs on, so
code for a newer Python needs gradguard installed in one at least as new.""",
    faulty="for step in range(3)\n    print(step)\n",
    repaired="for step in range(3):\n    print(step)\n",
)
