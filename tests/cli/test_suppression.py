from tests.cli.support import BUG, FIXED, notebook


def commented(comment, program=BUG):
    return program.replace(" 1\n", f" 1  {comment}\n")


def test_comments_hide_what_they_name(folder):
    hidden = {
        "named.py": commented("# gradguard: ignore[saved-modified]"),
        "bare.py": commented("#gradguard:ignore because"),
        "listed.py": commented("# noqa: E501  # gradguard: ignore[overlap, saved-modified] on purpose"),
        "file.py": "# gradguard: ignore-file[saved-modified]\n" + BUG,
        "all.py": BUG + "# gradguard: ignore-file",
        "wrapped.py": BUG.replace("+= 1", "+= (\n    1\n)  # gradguard: ignore[saved-modified]"),
        "backslash.py": BUG.replace("+= 1", "+= 1; z = \\\n    2  # gradguard: ignore"),
        "cell.ipynb": notebook("!echo it's here", commented("# gradguard: ignore[saved-modified]")),
    }
    shown = {
        "above.py": BUG.replace("y += 1", "# gradguard: ignore\ny += 1"),
        "other.py": commented("# gradguard: ignore[overlap]"),
        "other_file.py": "# gradguard: ignore-file[overlap]\n" + BUG,
        "string.py": commented('; z = "# gradguard: ignore"'),
        "unclosed.py": commented("# gradguard: ignore[overlap"),
    }
    folder.write(hidden | shown)
    assert folder.paths() == list(shown)


def test_unused_comments_are_reported_on_request(folder):
    folder.write(
        {
            "a.py": commented("# gradguard: ignore[saved-modified, overlap, typo]"),
            "b.py": commented("# gradguard: ignore", FIXED),
            "c.py": "# gradguard: ignore-file[overlap]\n",
        }
    )
    assert folder.findings() == []
    assert folder.findings("--extend-select", "unused-suppression") == folder.findings("--report-unused")
    # Turning a rule off does not make its comments unused.
    findings = folder.findings("--report-unused", "--ignore", "saved-modified")
    assert {(finding["rule"], finding["severity"]) for finding in findings} == {("unused-suppression", "warning")}
    assert [(finding["path"], finding["line"], finding["column"], finding["message"]) for finding in findings] == [
        ("a.py", 5, 9, "There is no `overlap` finding to ignore on this line."),
        ("a.py", 5, 9, "There is no rule named `typo`."),
        ("b.py", 5, 12, "There is no finding to ignore on this line."),
        ("c.py", 1, 1, "There is no `overlap` finding to ignore in this file."),
    ]
