import pytest

from autoscaler.api.claim import Claim
from autoscaler.policy import claims, node_marks, prices
from autoscaler.policy.node_group import NodeGroup
from autoscaler.state.group_cache import NodeGroupCache
from tests import builders
from tests.builders import NOW, after, claim, slot, view

BOUGHT = "NodeGroupIncreaseSize"
OFF = builders.node("Unknown")


def pool(*members, **spec):
    return NodeGroup("pool", builders.group(**spec), members)


def test_cheapest_first_then_least_recently_used_and_lost_ones_last():
    members = [
        slot("lost", {"health": "lost"}, rate=0),
        slot("dear", rate=2),
        slot("recent", {"lastStartupTime": after(10)}),
        slot("rested", {"lastStartupTime": NOW}),
        slot("unused"),
    ]
    node_group = pool(*map(view, members))
    assert [v.slot.name for v in node_group.free] == ["unused", "rested", "recent", "dear", "lost"]
    assert prices.next_machine_rate(node_group) == 1


@pytest.mark.parametrize(
    ("member", "target", "most"),
    [
        (view(node=OFF), 0, 1),
        (view(None, claim(), node=builders.node()), 1, 1),
        (view(None, claim(phase="booting", call=BOUGHT)), 1, 1),
        (view(None, claim(phase="booting")), 0, 1),
        (view(None, claim(deleting=True), node=OFF), 0, 0),
        (view(None, claim(deleting=True), claim("w1-2", "pending"), node=OFF), 0, 0),
        (view(None, claim(phase="failed"), node=OFF), 0, 0),
        (view(None, claim(phase="failed", locks=False), node=OFF), 0, 1),
        (view(None, claim(deleting=True, reason="Maintenance"), node=builders.node()), 1, 1),
        (view(node=builders.node()), 0, 0),
        (view(slot(status={"phase": "booting"})), 0, 0),
        (view(node=node_marks.expect_stop(OFF, NOW)), 0, 0),
        (view(node=builders.node("Unknown", unschedulable=True)), 0, 0),
        (view(slot(maintenance=True)), 0, 0),
        (view(slot(status={"setAside": {"until": NOW, "generation": 1}})), 0, 0),
    ],
)
def test_target_and_max_size(member, target, most):
    node_group = pool(member, minSize=5)
    assert (node_group.target, node_group.max_size, node_group.min_size) == (target, most, most)


@pytest.mark.parametrize(("latest", "listed"), [("w1-1", 1), ("w1-2", 0)])
def test_a_failed_boot_is_forgotten_once_the_slot_has_had_another_claim(latest, listed):
    failed = claim(phase="failed", call=BOUGHT, locks=False, reason="StartupFailed")
    used = slot(status={"lastClaim": {"name": latest, "phase": "failed"}})
    assert len(pool(view(used, failed)).failed_boots) == listed


def test_a_hold_may_last_for_ever():
    manifest = claim().dump()
    manifest["spec"]["holdUntil"] = "9999-12-31T23:59:59-05:00"
    assert view(None, Claim.model_validate(manifest)).scale_down_blocker(NOW).reason == "HoldUntil"


def test_of_two_live_claims_the_one_that_got_further_counts():
    assert view(None, claim("w1-1", "pending"), claim("w1-2")).live_claim.name == "w1-2"


def test_a_claims_name_is_never_used_twice():
    seen = view(slot(status={"claimSequence": 7}), claim("w1-3", "failed", locks=False))
    request = claim().spec.request
    assert claims.new_claim(seen, request, NOW, taken=lambda name: False).name == "w1-8"
    assert claims.new_claim(seen, request, NOW, taken={"w1-8"}.__contains__).name == "w1-9"


def test_back_offs_double_up_to_a_limit():
    assert [claims.set_aside_for(n).total_seconds() / 60 for n in (1, 2, 3, 99)] == [5, 10, 20, 360]
    assert [claims.hold_after(n).total_seconds() / 60 for n in (1, 2, 99)] == [10, 20, 1440]


def test_a_pod_is_never_free():
    assert prices.pod_rate([slot()]) == prices.pod_rate([]) == 0.001


def test_a_kept_pool_follows_each_change_and_builds_its_template_only_when_it_must():
    slots = {name: builders.slot(name, nodeLabels={"disk": "ssd"}) for name in ("w1", "w2")}
    pools = NodeGroupCache(
        lambda _: builders.group(), lambda _: list(slots.values()), builders.view
    )

    def change(slot):
        slots[slot.name] = slot
        pools.forget_slot(slot.name)
        pools.forget_group("pool")
        return pools.get("pool")

    first = pools.get("pool")
    assert (pools.get("pool") is first, first.template.labels["disk"]) == (True, "ssd")
    booting = change(builders.slot("w2", {"phase": "booting"}, nodeLabels={"disk": "ssd"}))
    assert (booting.members[0] is first.members[0], len(booting.free)) == (True, 1)
    assert booting.template is first.template
    assert "disk" not in change(builders.slot("w2", nodeLabels={"disk": "hdd"})).template.labels
    seen = {"inventory": {"allocatable": {"cpu": "2"}}}
    assert (
        change(builders.slot("w2", seen, nodeLabels={"disk": "hdd"})).template.capacity["cpu"]
        == "2"
    )
