"""Device classes, which are checked and compiled at start-up and then counted on each node."""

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
    """Why a class gave no count, as the metrics label it."""

    EVALUATION_ERROR = "evaluation_error"
    MISSING_SOURCE = "missing_source"


@dataclass(frozen=True)
class Skip:
    """The outcome when a class gives no count for a node, whose labels then stay as they are."""

    reason: SkipReason
    cause: str
    alarming: bool = False
    """Whether this deserves a warning. It is False if the node may just have no such devices."""


@dataclass(frozen=True)
class Reading:
    """The outcome when a class gives a count: the count, and the node's partition."""

    count: int
    placement: Placement
    ungrouped: str = ""
    """Why the groupingExpression failed, which leaves the node alone in its partition."""


@dataclass(frozen=True)
class _Source:
    """One compiled way to count a class's devices. A class without sources has a nameless one."""

    name: str
    driver: str
    grouping_labels: tuple[str, ...]
    current: cel.Program
    grouping: cel.Program | None
    reads_slices: bool

    def place(self, node: Node, *extra_parts: str) -> Placement:
        """Return the node's partition, from its grouping labels and these extra key parts."""
        parts = [f"source={self.name}"] if self.name else []
        parts += [f"{key}={node.labels.get(key, '')}" for key in self.grouping_labels]
        return Placement(source=self.name, partition="|".join([*parts, *extra_parts]) or "default")

    def skip(self, reason: SkipReason, cause: str, alarming: bool = False) -> Skip:
        """Return a Skip whose cause names this source."""
        return Skip(reason, f"source {self.name}: {cause}" if self.name else cause, alarming)

    def read(self, node: Node, pools: list[list[ResourceSlice]]) -> Reading | Skip:
        """Evaluate this source's expressions on the node and these pools of ResourceSlices."""
        if self.driver and (incomplete := [pool for pool in pools if not is_complete(pool)]):
            cause = f"the pool {incomplete[0][0].pool.name} is incomplete"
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
        """Return the key part that the groupingExpression gives, if there is such an expression."""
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
    """A configured class of devices, with its sources compiled in the order they are tried."""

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
        """Count the node's devices with the first source that applies to it.

        `slices` is None while they cannot be read, which is not the same as having none.
        """
        pools, skips = newest_pools(slices or ()), []
        for source in self.sources:
            if slices is None and (source.driver or source.reads_slices):
                return source.skip(SkipReason.MISSING_SOURCE, "ResourceSlices cannot be read")
            source_pools = [pool for pool in pools if source.driver in ("", pool[0].driver)]
            if source.driver and not source_pools:
                skips.append(source.skip(SkipReason.MISSING_SOURCE, "its driver has no slices"))
                continue
            outcome = source.read(node, source_pools)
            # If the source's driver has slices, no later source is tried, since that might count
            # from a stale label.
            if isinstance(outcome, Reading) or source.driver or not source.name:
                return outcome
            skips.append(outcome)
        cause = "; ".join(skip.cause for skip in skips)
        return Skip(SkipReason.MISSING_SOURCE, cause, any(skip.alarming for skip in skips))

    def place_by_labels(self, node: Node) -> Placement | None:
        """Return the partition of a node that gave no reading, if its labels alone decide it."""
        label_only = (source for source in self.sources if not (source.driver or source.grouping))
        return next((source.place(node) for source in label_only), None)

    def override(self, node: Node) -> int | None:
        """Return the expected count of the first override that matches the node, or None."""
        overrides = self.settings.expected_count_overrides
        matching = (rule for rule in overrides if rule.match_labels.items() <= node.labels.items())
        return next((override.count for override in matching), None)


def _compile(environment: cel.Environment, source: Source | CountClass) -> _Source:
    """Compile the expressions of a source, or of a class that has no sources."""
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


def _check(class_settings: CountClass, earlier: Sequence[DeviceClass]) -> None:
    """Raise ClassError if the class is incomplete, or its name or a label key is taken."""
    if any(other.name == class_settings.name for other in earlier):
        raise ClassError("an earlier class has this name: rename one")
    if class_settings.sources and (
        class_settings.current_expression.strip() or class_settings.grouping_labels
    ):
        raise ClassError(
            "with sources, a class has no currentExpression or groupingLabels of its own: "
            "move them into a source"
        )
    if not (class_settings.sources or class_settings.current_expression.strip()):
        raise ClassError("nothing counts its devices: give it a currentExpression, or sources")
    names = [source.name for source in class_settings.sources]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise ClassError(f"two sources are named {duplicates[0]!r}: rename one")

    owners = dict.fromkeys((*labeler.DETECTED, labeler.MANAGED), "the labeler's detection")
    owners |= {key: f"the class {other.name!r}" for other in earlier for key in other.keys}
    for field, key in class_settings.labels:
        if not key:
            raise ClassError(f"labels.{field} is missing: name the label for this count")
        if owner := owners.get(key) or owner_of(Field.LABELS, key):
            raise ClassError(f"labels.{field}: choose another key, as {key} belongs to {owner}")
        owners[key] = f"labels.{field}"


def compile_classes(settings: LabelerSettings) -> list[DeviceClass]:
    """Check and compile the configured classes. A ClassError names the class at fault."""
    if not settings.classes:
        return []
    environment = cel.Environment(inputs.VARIABLES, [cel.SUM])
    classes: list[DeviceClass] = []
    for class_settings in settings.classes:
        try:
            _check(class_settings, classes)
            sources: Sequence[Source | CountClass] = class_settings.sources or [class_settings]
            classes.append(
                DeviceClass(class_settings, tuple(_compile(environment, s) for s in sources))
            )
        except ClassError as error:
            where = f"labeler.expectedDeviceCounts.classes: class {class_settings.name!r}"
            raise ClassError(f"{where}: {error}") from error
    return classes
