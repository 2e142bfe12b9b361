from gradguard.rules.rule import Rule

RULE = Rule(
    name="unused-suppression",
    summary="a `# gradguard: ignore` comment that hides nothing",
    explanation="""\
The finding has been fixed or has moved, or the comment names another rule. Remove the comment, so that
it does not hide a later fault on that line.""",
    faulty="steps = 0\nsteps += 1  # gradguard: ignore[saved-modified]\n",
    repaired="steps = 0\nsteps += 1\n",
)
