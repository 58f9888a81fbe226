"""The Lease that reserves a node for one janitor operation. It does not expire."""

from typing import ClassVar

from autoscaler.api import keys
from autoscaler.api.meta import Model, Object, Resource

LABELS = {keys.JOB_APP: keys.APP, keys.JOB_TYPE: "janitor"}
SELECTOR = ",".join(f"{key}={value}" for key, value in LABELS.items())
NODE = f"{keys.DOMAIN}/locked-node"


class LockSpec(Model):
    """The one field of a Lease's spec that a lock uses."""

    holder_identity: str = ""


class Lock(Object):
    """A Lease that keeps other janitor operations off a node while its holder works there."""

    resource: ClassVar[Resource] = Resource("coordination.k8s.io/v1", "Lease", "leases")

    spec: LockSpec = LockSpec()

    @property
    def node_name(self) -> str:
        return self.annotations.get(NODE, self.name)

    @property
    def holder(self) -> str:
        """The kind and name of the operation that holds the lock, such as GPUReset/xid-79."""
        return self.spec.holder_identity

    @property
    def holder_kind(self) -> str:
        """The kind of the operation that holds the lock, such as GPUReset."""
        return self.holder.partition("/")[0]

    def is_held_by(self, operation: Object) -> bool:
        return any(o.uid == operation.metadata.uid for o in self.metadata.owner_references)
