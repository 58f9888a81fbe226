"""Properties of the label plan and the key rules. The examples are seeded."""

import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoscaler.api import keys
from autoscaler.policy import node_metadata
from autoscaler.policy.reserved_keys import OWNERS, Field, owner_of
from tests import builders
from webhooks import declarations, rules
from webhooks.powerpods import has_password

PREFIXES = sorted(
    {"example.com", "x.kubernetes.io", *OWNERS[Field.LABELS], *OWNERS[Field.ANNOTATIONS]}
)
RECORDS = {
    keys.APPLIED_LABELS,
    keys.APPLIED_ANNOTATIONS,
    keys.APPLIED_TAINTS,
    keys.SKIPPED_KEYS,
    keys.SKIPPED_TAINTS,
}

key = st.sampled_from(["a", "b", keys.ZONE, *(f"{prefix}/a" for prefix in PREFIXES)])
mapping = st.dictionaries(key, st.sampled_from(["", "1", "2"]), max_size=6)
taint_key = st.sampled_from(["a", "b", "cni", keys.TO_BE_DELETED, keys.NOT_READY])
taint = st.builds(
    builders.taint,
    taint_key,
    st.sampled_from(["NoSchedule", "NoExecute"]),
    value=st.sampled_from([None, "1"]),
)
taints = st.lists(taint, max_size=4, unique_by=lambda entry: (entry["key"], entry["effect"]))
declaration = st.builds(
    lambda **spec: node_metadata.Declaration.of(builders.slot(**spec).spec, ["cni"]),
    nodeLabels=mapping,
    nodeAnnotations=mapping,
    nodeTaints=taints,
)
forged_records = st.fixed_dictionaries(
    {
        keys.APPLIED_LABELS: st.lists(key).map(",".join),
        keys.APPLIED_ANNOTATIONS: st.lists(key).map(",".join),
        keys.APPLIED_TAINTS: st.lists(taint_key.map("{}:NoSchedule".format)).map(",".join),
    }
)


def contents(node):
    return {
        **{("label", k): v for k, v in node.labels.items()},
        **{("annotation", k): v for k, v in node.annotations.items() if k not in RECORDS},
        **{("taint", t.key, t.effect): t.value or "" for t in node.spec.taints},
    }


def wanted(declaration):
    taints = [declared_taint.dump() for declared_taint in declaration.taints]
    return contents(
        builders.node("True", declaration.labels, declaration.annotations, taints=taints)
    )


@given(mapping, mapping, taints, st.lists(declaration, min_size=1, max_size=4))
def test_the_plan_converges_and_touches_only_its_own_keys(labels, annotations, taints, edits):
    node = builders.node("True", labels, annotations, taints=taints)
    theirs = contents(node)
    for edit in edits:
        plan = node_metadata.plan(node, edit)
        assert bool(plan.summary) == (contents(plan.node) != contents(node))
        node = plan.node
        theirs = {k: v for k, v in theirs.items() if k not in wanted(edit)}
        assert contents(node) == theirs | wanted(edit)
        assert node_metadata.plan(node, edit) == node_metadata.Plan(node, "")


@given(mapping, mapping, taints, forged_records, declaration)
def test_no_record_and_no_declaration_changes_a_reserved_key(
    labels, annotations, taints, forged, edit
):
    def reserved(node):
        return (
            {k: v for k, v in node.labels.items() if owner_of(Field.LABELS, k)},
            {
                k: v
                for k, v in node.annotations.items()
                if owner_of(Field.ANNOTATIONS, k) and k not in RECORDS
            },
            [entry for entry in node.spec.taints if entry.key not in ("a", "b")],
        )

    node = builders.node("True", labels, annotations | forged, taints=taints)
    assert reserved(node_metadata.plan(node, edit).node) == reserved(node)


@given(mapping, mapping)
def test_admission_refuses_exactly_the_keys_that_the_controller_skips(labels, annotations):
    slot = builders.slot(nodeLabels=labels, nodeAnnotations=annotations)
    refused = {finding.path[-1] for finding in rules.alone(slot.manifest())}
    assert refused == node_metadata.Declaration.of(slot.spec, ()).skipped_keys


@given(mapping, mapping)
def test_an_update_is_refused_only_for_the_faults_that_it_adds(old, new):
    before, after = (builders.slot(nodeLabels=labels).manifest() for labels in (old, new))
    refused = {f.path[-1] for f in rules.added(rules.alone(after), before) if not f.warning}
    assert refused == {k for k in new if k not in old and owner_of(Field.LABELS, k)}


@given(st.text("aZ0-_./ \né", max_size=8) | st.text("a/", min_size=62, max_size=66))
def test_the_key_syntax_is_kubernetes(text):
    def word(part, ends, middle):
        return bool(part) and {part[0], part[-1]} <= set(ends) and set(part) <= set(ends + middle)

    *prefix, name = text.split("/")
    lower = string.ascii_lowercase + string.digits
    valid = (
        len(prefix) <= 1
        and len(name) <= 63
        and word(name, lower + string.ascii_uppercase, "-_.")
        and all(word(part, lower, "-") for domain in prefix for part in domain.split("."))
    )
    assert declarations.is_valid_key(Field.LABELS, text) is valid


@pytest.mark.parametrize(
    ("line", "password"),
    [
        ("ipmitool -U admin -P hunter2 power on", True),
        ("ipmitool -U admin -Phunter2 power on", True),
        ("sshpass -p hunter2 ssh host poweroff", True),
        ("curl -u admin:hunter2 https://bmc", True),
        ("curl https://admin:hunter2@bmc/on", True),
        ("curl http://plug/cm?user=a&password=hunter2", True),
        ("curl -H 'Authorization: Bearer abcdefghij'", True),
        ("tool --password=hunter2", True),
        ("ipmitool -p 623 -U admin -P $(PASSWORD) power on", False),
        ('ipmitool -U admin -P "$PASSWORD"', False),
        ("ipmitool -E -f /bmc/password power on", False),
        ("ssh -p 22 host poweroff", False),
        ("tool --password-file /bmc/password", False),
        ("curl -u admin:$PASSWORD https://bmc:443/on", False),
    ],
)
def test_what_looks_like_a_password(line, password):
    assert has_password("image", line.split()) is password
