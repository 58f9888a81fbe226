"""The label and field selectors of a list or a watch."""

import re

from autoscaler.kube.errors import ApiError

_SET = re.compile(r"(\S+) +(in|notin) *\((.*)\)")
_EQUALITY = re.compile(r"([^!=]+)(!=|==|=)(.*)")
_OUTSIDE_BRACKETS = re.compile(r",(?![^(]*\))")
_FIELDS = {
    "Pod": ("spec.nodeName", "status.phase"),
    "Event": ("reason", "type", "involvedObject.kind", "involvedObject.name", "involvedObject.uid"),
}


def _label_test(term):
    if match := _SET.fullmatch(term):
        key, wanted = match[1], match[2] == "in"
        values = [value.strip() for value in match[3].split(",")]
    elif match := _EQUALITY.fullmatch(term):
        key, wanted, values = match[1], match[2] != "!=", [match[3]]
    else:
        key, wanted, values = term.removeprefix("!"), term.startswith("!"), [None]
    return lambda obj: (obj["metadata"].get("labels", {}).get(key) in values) == wanted


def _field_test(kind, term):
    field, operator, value = _EQUALITY.fullmatch(term).groups()
    if field not in ("metadata.name", "metadata.namespace", *_FIELDS.get(kind, ())):
        raise ApiError(400, f"field label not supported: {field}")
    *parents, last = field.split(".")

    def test(obj):
        for parent in parents:
            obj = obj.get(parent, {})
        return (obj.get(last, "") == value) == (operator != "!=")

    return test


def _terms(query, name):
    return [term.strip() for term in _OUTSIDE_BRACKETS.split(query.get(name, "")) if term.strip()]


def selector(kind, namespace, query):
    """Return the function that says whether an object is among those that a request asks for."""
    tests = [_label_test(term) for term in _terms(query, "labelSelector")]
    tests += [_field_test(kind, term) for term in _terms(query, "fieldSelector")]
    if namespace:
        tests.append(lambda obj: obj["metadata"]["namespace"] == namespace)
    return lambda obj: all(test(obj) for test in tests)
