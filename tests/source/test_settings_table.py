import re

import pytest
from gradguard.source.settings import Settings, SettingsError, parse_settings

RULES = ["leaf-write", "overlap"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (3, "`tool.gradguard` must be a table, not 3"),
        ({"colour": True}, "unknown setting `colour` in `tool.gradguard`; choose from select, extend-select"),
        ({"select": "overlap"}, "`select` must be a list of strings, not 'overlap'"),
        ({"severity": {"overlap": "warn"}}, "unknown severity `warn` in `severity.overlap`; did you mean `warning`?"),
        ({"severity": {"overlap": ["error"]}}, "unknown severity `['error']`"),
        ({"per-file-ignores": {"a.py": ["x"]}}, 'unknown rule `x` in `per-file-ignores."a.py"`'),
        ({"exclude": ["src\\old"]}, "separate folders with `/`"),
        ({"exclude": ["!"]}, "`!` in `exclude` is not a valid pattern"),
        ({"source-roots": ["missing"]}, "`missing` in `source-roots` is not a folder"),
        ({"baseline": True}, "`baseline` must be the name of a file, not True"),
        ({"device": "gpu"}, "unknown device `gpu` in `device`; did you mean `cpu`?"),
        ({"torch-version": 2.1}, '`torch-version` must be a version in quotes, such as "2.10", not 2.1'),
    ],
)
def test_a_wrong_key_or_value_is_named(tmp_path, table, message):
    with pytest.raises(SettingsError, match=re.escape(message)):
        parse_settings(table, RULES, Settings(folder=tmp_path))


def test_a_table_replaces_only_the_keys_that_it_gives():
    base = parse_settings({"ignore": ["overlap"], "torch-version": "1.13"}, RULES, Settings())
    settings = parse_settings({"torch-version": "2.10.1+cu121"}, RULES, base)
    assert (settings.ignore, settings.torch_version) == ({"overlap"}, (2, 10))
