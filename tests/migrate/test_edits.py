"""Edits of the text mean what the same changes of the object mean, in any layout."""

import json

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscaler.migrate import yaml_edits
from autoscaler.migrate.changes import Change, applied

TEXTS = st.sampled_from(["a", "", "x # y", "a, b", "é🔌", "one\ntwo\n", "- a: {", 1, None])
KEYS = st.sampled_from("abcd")
VALUES = st.recursive(
    TEXTS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=12
)
DUMPS = st.sampled_from(
    [
        yaml.safe_dump,
        lambda value: yaml.safe_dump(value, indent=4, default_flow_style=None),
        lambda value: yaml.safe_dump(value, default_flow_style=True, width=20),
        lambda value: json.dumps(value, ensure_ascii=False),
        lambda value: json.dumps(value, ensure_ascii=False, indent=2),
    ]
)


def some_drops(draw, value, path=()):
    for step in value if isinstance(value, dict) else range(len(value)):
        if path and draw(st.booleans()):
            yield Change((*path, step), "")
        elif isinstance(value[step], dict | list):
            yield from some_drops(draw, value[step], (*path, step))


@settings(max_examples=300)
@given(st.dictionaries(KEYS, VALUES, min_size=1), DUMPS, st.data())
def test_any_drops_leave_the_rest_and_every_comment(value, dump, data):
    value = json.loads(json.dumps({"root": value}))
    text = dump(value)
    commented = "".join(f"{line} # note\n" for line in text.splitlines())
    if data.draw(st.booleans()) and "one" not in text and yaml.safe_load(commented) == value:
        text = commented
    drops = list(some_drops(data.draw, value))
    result = yaml_edits.rewrite(text, drops)
    assert yaml.safe_load(result) == applied(value, drops)
    assert result.count("# note") == text.count("# note")
