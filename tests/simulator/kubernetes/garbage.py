"""The garbage collector, which follows ownerReferences."""

from tests.simulator.kubernetes.controller import Controller
from tests.simulator.table import FOREGROUND, ORPHAN, key_of, uid_of


def _owners(obj):
    return obj["metadata"].get("ownerReferences", ()) if obj else ()


def _finalizers(obj):
    return obj["metadata"].get("finalizers", ())


class GarbageCollector(Controller):
    """Deletes or orphans the dependents of deleted objects. Its keys are uids."""

    def __init__(self, loop, api, random):
        super().__init__(loop, api, random)
        self._objects = {}
        self._dependents = {}
        for table in api.tables.values():
            if table.resource.kind != "Event":
                table.listeners.append(lambda old, new, table=table: self._changed(table, old, new))

    def _changed(self, table, old, new):
        uid = uid_of(new or old)
        if new:
            self._objects[uid] = table, new
        else:
            self._objects.pop(uid, None)
        if _owners(old) != _owners(new):
            for owner in _owners(old):
                del self._dependents[owner["uid"]][uid]
            for owner in _owners(new):
                self._dependents.setdefault(owner["uid"], {})[uid] = owner
            for owner in (*_owners(old), *_owners(new)):
                self.queue(owner["uid"])
        if new is None or FOREGROUND in _finalizers(new) or ORPHAN in _finalizers(new):
            self.queue(uid)

    def _stays(self, uid):
        return uid in self._objects and FOREGROUND not in _finalizers(self._objects[uid][1])

    def sync(self, uid):
        table, owner = self._objects.get(uid, (None, None))
        orphaning = owner and ORPHAN in _finalizers(owner)
        if self._stays(uid) and not orphaning:
            return
        for dependent_uid in list(self._dependents.get(uid, ())):
            its_table, dependent = self._objects[dependent_uid]
            others = [o for o in _owners(dependent) if o["uid"] != uid]
            if orphaning or any(self._stays(other["uid"]) for other in others):
                its_table.patch(key_of(dependent), {"metadata": {"ownerReferences": others}})
            elif "deletionTimestamp" not in dependent["metadata"]:
                policy = "Foreground" if owner and self._dependents.get(dependent_uid) else None
                its_table.delete(key_of(dependent), {"propagationPolicy": policy or "Background"})
        references = self._dependents.get(uid, {}).values()
        if owner and not any(reference.get("blockOwnerDeletion") for reference in references):
            left = [f for f in _finalizers(owner) if f not in (FOREGROUND, ORPHAN)]
            table.patch(key_of(owner), {"metadata": {"finalizers": left}})
