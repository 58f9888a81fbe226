"""The CRDs, as kubectl shows them."""

from tests.harness import ROOT


async def test_the_files_apply_and_explain_themselves(lab):
    applied = await lab.kubectl("apply", "--server-side", "--dry-run=server", "-f", f"{ROOT}/crds")
    assert (applied.count("serverside-applied"), "Warning" in applied) == (3, False)

    async def explained():
        _, text, _ = await lab.site.plane.kubectl("explain", "nodeclaims.spec.holdUntil")
        return "Keeps cluster-autoscaler from" in text

    await lab.until(explained, "the API server to publish the schema")
    assert "No resources found" in await lab.kubectl("get", "nc,slots,homelab")
