"""Classes of devices: checked and compiled at start-up, and then read from each node."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from autoscaler.api import labeler
from autoscaler.api.core import Node
from autoscaler.api.dra import ResourceSlice
from autoscaler.api.labeler import CountClass, LabelerSettings, Placement, Source
from autoscaler.api.meta import Json
from autoscaler.labeler.policy import inputs
from autoscaler.policy import cel
from autoscaler.policy.devices.pools import is_complete, newest_pools
from autoscaler.policy.reserved_keys import Field, owner_of


class ClassError(Exception):
    """A class cannot work as it is configured."""


class SkipReason(StrEnum):
    EVALUATION_ERROR = "evaluation_error"
    MISSING_SOURCE = "missing_source"


@dataclass(frozen=True)
class Skip:
    reason: SkipReason
    cause: str
    alarming: bool = False
    """False where this is how a node without such devices looks."""


@dataclass(frozen=True)
class Reading:
    count: int
    placement: Placement
    ungrouped: str = ""
    """Why the node is alone in its partition, if it is."""


@dataclass(frozen=True)
class _Source:
    """A class without sources has one of these, with no name."""

    name: str
    driver: str
    grouping_labels: tuple[str, ...]
    current: cel.Program
    grouping: cel.Program | None
    reads_slices: bool

    def place(self, node: Node, *more: str) -> Placement:
        parts = [f"source={self.name}"] if self.name else []
        parts += [f"{key}={node.labels.get(key, '')}" for key in self.grouping_labels]
        return Placement(source=self.name, partition="|".join([*parts, *more]) or "default")

    def skip(self, reason: SkipReason, cause: str, alarming: bool = False) -> Skip:
        return Skip(reason, f"source {self.name}: {cause}" if self.name else cause, alarming)

    def read(self, node: Node, pools: list[list[ResourceSlice]]) -> Reading | Skip:
        if self.driver and (short := [pool for pool in pools if not is_complete(pool)]):
            cause = f"the pool {short[0][0].pool.name} is incomplete"
            return self.skip(SkipReason.MISSING_SOURCE, cause)
        variables = inputs.variables(node, pools if self.reads_slices else ())
        try:
            count = self.current(variables)
        except cel.CelError as error:
            return self.skip(SkipReason.EVALUATION_ERROR, str(error), alarming=bool(self.driver))
        if type(count) is not int or (self.driver and count < 0):
            cause = f"{count!r:.80} is not a count"
            return self.skip(SkipReason.EVALUATION_ERROR, cause, alarming=True)
        if count < 0:
            return self.skip(SkipReason.MISSING_SOURCE, f"the expression gave {count}")
        if count == 0 and self.reads_slices and not (self.name or pools):
            return self.skip(SkipReason.MISSING_SOURCE, "the node has no ResourceSlices")
        try:
            return Reading(count, self.place(node, *self._group(variables)))
        except cel.CelError as error:
            return Reading(count, self.place(node, f"alone={node.name}"), ungrouped=str(error))

    def _group(self, variables: Json) -> list[str]:
        if self.grouping is None:
            return []
        values = self.grouping(variables)
        if not (isinstance(values, list) and all(isinstance(value, str) for value in values)):
            raise cel.CelError(f"{values!r:.80} is not a list of strings")
        if not any(values):
            raise cel.CelError("it gave no values")
        return [f"group={'+'.join(sorted(set(values) - {''}))}"]


@dataclass(frozen=True)
class DeviceClass:
    settings: CountClass
    sources: tuple[_Source, ...]

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def keys(self) -> tuple[str, str]:
        """The labels for the current and the expected count."""
        return self.settings.labels.current, self.settings.labels.expected

    def read(self, node: Node, slices: Sequence[ResourceSlice] | None) -> Reading | Skip:
        """`slices` is None while they cannot be read, which is not the same as having none."""
        pools, passed = newest_pools(slices or ()), []
        for source in self.sources:
            if slices is None and (source.driver or source.reads_slices):
                return source.skip(SkipReason.MISSING_SOURCE, "ResourceSlices cannot be read")
            own = [pool for pool in pools if source.driver in ("", pool[0].driver)]
            if source.driver and not own:
                passed.append(source.skip(SkipReason.MISSING_SOURCE, "its driver has no slices"))
                continue
            found = source.read(node, own)
            # A driver that is there has the last word, or a stale label could speak for it.
            if isinstance(found, Reading) or source.driver or not source.name:
                return found
            passed.append(found)
        cause = "; ".join(skip.cause for skip in passed)
        return Skip(SkipReason.MISSING_SOURCE, cause, any(skip.alarming for skip in passed))

    def place_by_labels(self, node: Node) -> Placement | None:
        """The partition of a node that gave no reading, if labels alone can tell it."""
        plain = (s for s in self.sources if not (s.driver or s.grouping))
        return next((source.place(node) for source in plain), None)

    def override(self, node: Node) -> int | None:
        overrides = self.settings.expected_count_overrides
        matching = (o for o in overrides if o.match_labels.items() <= node.labels.items())
        return next((override.count for override in matching), None)


def _compile(environment: cel.Environment, source: Source | CountClass) -> _Source:
    name, driver, grouping = "", "", ""
    if isinstance(source, Source):
        name, driver = source.name, source.resource_slice_driver
        grouping = source.grouping_expression.strip()

    def program(field: str, text: str, returns: str) -> cel.Program:
        try:
            return environment.compile(text, returns)
        except cel.CelError as error:
            raise ClassError(f"{f'source {name!r}: ' if name else ''}{field}: {error}") from error

    return _Source(
        name,
        driver,
        source.grouping_labels,
        program("currentExpression", source.current_expression, "int"),
        program("groupingExpression", grouping, "list<string>") if grouping else None,
        reads_slices="resourceSlices" in source.current_expression + grouping,
    )


def _check(found: CountClass, earlier: Sequence[DeviceClass]) -> None:
    if any(other.name == found.name for other in earlier):
        raise ClassError("an earlier class has this name: rename one")
    if found.sources and (found.current_expression.strip() or found.grouping_labels):
        raise ClassError(
            "with sources, a class has no currentExpression or groupingLabels of its own: "
            "move them into a source"
        )
    if not (found.sources or found.current_expression.strip()):
        raise ClassError("nothing counts its devices: give it a currentExpression, or sources")
    names = [source.name for source in found.sources]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ClassError(f"two sources are named {twice[0]!r}: rename one")

    users = dict.fromkeys((*labeler.DETECTED, labeler.MANAGED), "the labeler's detection")
    users |= {key: f"the class {other.name!r}" for other in earlier for key in other.keys}
    for field, key in found.labels:
        if not key:
            raise ClassError(f"labels.{field} is missing: name the label for this count")
        if user := users.get(key) or owner_of(Field.LABELS, key):
            raise ClassError(f"labels.{field}: choose another key, as {key} belongs to {user}")
        users[key] = f"labels.{field}"


def compile_classes(settings: LabelerSettings) -> list[DeviceClass]:
    if not settings.classes:
        return []
    environment = cel.Environment(inputs.VARIABLES, [cel.SUM])
    classes: list[DeviceClass] = []
    for found in settings.classes:
        try:
            _check(found, classes)
            sources: Sequence[Source | CountClass] = found.sources or [found]
            classes.append(DeviceClass(found, tuple(_compile(environment, s) for s in sources)))
        except ClassError as error:
            where = f"labeler.expectedDeviceCounts.classes: class {found.name!r}"
            raise ClassError(f"{where}: {error}") from error
    return classes
