import sys

import pytest
from gradguard.source.text import SourceError, parse_python


def message_for(text):
    with pytest.raises(SourceError) as raised:
        parse_python(text)
    return raised.value.message


@pytest.mark.parametrize(
    ("text", "minor"),
    [
        ("try: pass\nexcept* OSError: pass", 11),
        ("x[*index]", 11),
        ("def first[T](items: list[T]) -> T: ...", 12),
        ("class Box[T]: ...", 12),
        ("type Shape = tuple[int, ...]", 12),
        ('print(f"{log["loss"]:.3f}")', 12),
        ("""print(f"{'\\n'.join(rows)}")""", 12),
        ("class Box[T = int]: ...", 13),
        ('x = t"{name}"', 14),
        ("try: pass\nexcept OSError, ValueError: pass", 14),
    ],
)
def test_newer_syntax_is_named_or_read(text, minor):
    if sys.version_info >= (3, minor):
        assert parse_python(text).body
    else:
        assert f"needs Python 3.{minor}," in message_for(text)


@pytest.mark.parametrize(
    "text", ["print 'a'", "print x", "x = 0777", "raise ValueError, 'a'", "if a <> b: pass", "x = 10L", "x = ur'a'"]
)
def test_python_2_is_named(text):
    assert "Python 2" in message_for(text)


@pytest.mark.parametrize("text", ["x = (1,", 'print(f"{x}"', "def f()\n    pass", 'x = "a t" + "b" +', "x = f'{a b}'"])
def test_a_mistake_is_not_blamed_on_a_version(text):
    assert "Python" not in message_for(text)
