"""The models of a slot's startupPodSpec and shutdownPodSpec: a subset of a pod's fields."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from autoscaler.api.meta import Model, rules
from autoscaler.api.scalars import OBJECT_NAME, Count, LabelValue, ObjectName, Quantity, VolumeName

Text = Annotated[str, Field(min_length=1)]


class NamedObject(Model):
    """An object in the operator's namespace."""

    name: ObjectName
    """The object's name."""


class EnvSource(NamedObject):
    """A Secret or ConfigMap in the operator's namespace."""

    optional: bool | None = None
    """If true, the pod starts even if the object is missing. Default: false."""


class KeySelector(EnvSource):
    """One key of a Secret or ConfigMap."""

    key: Text
    """The key whose value is used, such as password."""


class FieldSelector(Model):
    """A field of the pod itself."""

    field_path: Text
    """The path of the field, such as spec.nodeName."""
    api_version: str | None = None
    """The API version that the path is written for. Default: v1."""


class ResourceFieldSelector(Model):
    """A request or limit of the container."""

    resource: Text
    """The request or limit to read, such as limits.memory."""
    container_name: str | None = None
    """The container to read it from. The pod's only container is named power, and is the
    default."""
    divisor: Quantity | None = None
    """The unit in which the value is given, such as 1Mi. Default: 1."""


class EnvVarSource(Model):
    """Where the kubelet finds a variable's value."""

    secret_key_ref: KeySelector | None = None
    """Takes the value from one key of a Secret in the operator's namespace."""
    config_map_key_ref: KeySelector | None = None
    """Takes the value from one key of a ConfigMap in the operator's namespace."""
    field_ref: FieldSelector | None = None
    resource_field_ref: ResourceFieldSelector | None = None


class EnvVar(Model):
    """An environment variable."""

    name: Text
    """The variable's name."""
    value: str | None = None
    """The variable's value, which is empty by default. For a password, use valueFrom with a
    Secret."""
    value_from: EnvVarSource | None = None


class EnvFrom(Model):
    """A Secret or ConfigMap whose keys all become variables."""

    prefix: str | None = None
    """Text to put before each variable's name, such as BMC_. By default there is none."""
    secret_ref: EnvSource | None = None
    """A Secret in the operator's namespace whose keys become variables."""
    config_map_ref: EnvSource | None = None
    """A ConfigMap in the operator's namespace whose keys become variables."""


class Resources(Model):
    """The CPU and memory that the container requests and is limited to."""

    requests: dict[str, Quantity] | None = None
    """The resources that the scheduler reserves for the container, such as {cpu: 10m}. By default
    there are none."""
    limits: dict[str, Quantity] | None = None
    """The most that the container may use, such as {memory: 64Mi}. By default there is no limit."""


class KeyToPath(Model):
    """A key and the file that it becomes."""

    key: Text
    """The key in the Secret or ConfigMap."""
    path: Text
    """The path of the file, relative to where the volume is mounted."""
    mode: Count | None = None
    """The file's permission bits, such as 0400. The default is the volume's defaultMode."""


class _Files(Model):
    items: tuple[KeyToPath, ...] | None = None
    """Mounts only these keys. By default every key becomes a file."""
    default_mode: Count | None = None
    """The files' permission bits, such as 0400. Default: 0644."""
    optional: bool | None = None
    """If true, the pod starts even if the Secret or ConfigMap is missing. Default: false."""


class SecretVolume(_Files):
    """A volume with the keys of a Secret, written as in any pod."""

    secret_name: ObjectName
    """The name of a Secret in the operator's namespace."""


class ConfigMapVolume(_Files):
    """A volume with the keys of a ConfigMap, written as in any pod."""

    name: ObjectName
    """The name of a ConfigMap in the operator's namespace."""


ONE_VOLUME_SOURCE = "name exactly one of secretName, configMapName, secret and configMap"


class Volume(Model):
    """A Secret or ConfigMap to mount. Write it as in any pod, or in the short form {name: key,
    secretName: ssh-key, mountPath: /key}.
    """

    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "[has(self.secretName), has(self.configMapName), has(self.secret), "
                "has(self.configMap)].exists_one(given, given)",
                ONE_VOLUME_SOURCE,
            )
        )
    )

    name: VolumeName
    """The volume's name, by which volumeMounts refers to it."""
    mount_path: Text | None = None
    """Where to mount the volume, such as /key. Without this, it needs an entry in volumeMounts."""
    secret_name: ObjectName | None = None
    """The name of a Secret to mount. This is short for secret.secretName."""
    config_map_name: ObjectName | None = None
    """The name of a ConfigMap to mount. This is short for configMap.name."""
    secret: SecretVolume | None = None
    config_map: ConfigMapVolume | None = None


class VolumeMount(Model):
    """Where a volume appears in the container."""

    name: VolumeName
    """The name of an entry in volumes."""
    mount_path: Text
    """The path in the container at which the volume is mounted."""
    sub_path: str | None = None
    """Mounts only this file of the volume. By default the whole volume is mounted."""
    read_only: bool | None = None
    """If true, the mount is read-only, as Secrets and ConfigMaps are in any case."""


class PodToleration(Model):
    """A taint that the pod tolerates."""

    key: str | None = None
    """The key of the taint. An empty key with the operator Exists matches every taint."""
    operator: Literal["Exists", "Equal"] | None = None
    """Equal matches a taint with this value, and Exists a taint with any value. Default: Equal."""
    value: str | None = None
    """The value that the taint must have, with the operator Equal. By default it is empty."""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The effect of the taint. By default every effect matches."""
    toleration_seconds: int | None = None
    """How many seconds a NoExecute taint is tolerated. By default there is no limit."""


class Capabilities(Model):
    """Changes to the Linux capabilities that the container runtime grants by default."""

    add: tuple[str, ...] | None = None
    """The capabilities to grant, such as [NET_RAW]."""
    drop: tuple[str, ...] | None = None
    """The capabilities to take away, such as [ALL]."""


class Profile(Model):
    """A seccomp or AppArmor profile."""

    type: Literal["RuntimeDefault", "Localhost", "Unconfined"]
    """Which profile applies: the container runtime's, a file on the node, or none."""
    localhost_profile: str | None = None
    """The name of the profile on the node. Set it only with the type Localhost."""


class SELinuxOptions(Model):
    """The container's SELinux context. By default the container runtime assigns one."""

    user: str | None = None
    """The SELinux user label."""
    role: str | None = None
    """The SELinux role label."""
    type: str | None = None
    """The SELinux type label."""
    level: str | None = None
    """The SELinux level label."""


class SecurityContext(Model):
    """The container's security context, and the pod's fsGroup and supplementalGroups."""

    run_as_user: Count | None = None
    """The user id that the command runs as. The default is the image's."""
    run_as_group: Count | None = None
    """The group id that the command runs as. The default is the container runtime's."""
    run_as_non_root: bool | None = None
    """If true, the container does not start if it would run as root. Default: false."""
    privileged: bool | None = None
    """If true, the container has all of the host's privileges. Default: false."""
    allow_privilege_escalation: bool | None = None
    """If false, no process can gain more privileges than its parent, as sudo does. Default:
    true."""
    read_only_root_filesystem: bool | None = None
    """If true, the container's root filesystem is read-only. Default: false."""
    capabilities: Capabilities | None = None
    seccomp_profile: Profile | None = None
    """The container's seccomp profile, such as {type: RuntimeDefault}."""
    app_armor_profile: Profile | None = None
    """The container's AppArmor profile, such as {type: RuntimeDefault}."""
    se_linux_options: SELinuxOptions | None = None
    fs_group: Count | None = None
    """The group id that owns the mounted files. By default root owns them."""
    supplemental_groups: tuple[Count, ...] | None = None
    """Further group ids for the command's process. By default there are none."""


class PowerPodSpec(Model):
    """A pod with one container. It runs once as a Job, on any node but the one that it switches."""

    image: Text
    """The container's image, such as curlimages/curl."""
    command: tuple[str, ...] | None = None
    """The command to run, such as [curl, --fail, http://nas:8000/poweroff]. No shell reads it. The
    default is the image's entrypoint."""
    args: tuple[str, ...] | None = None
    """The command's arguments, in which $(NAME) stands for an environment variable. Without command
    and args, those of the image apply."""
    env: tuple[EnvVar, ...] | None = None
    """Environment variables for the container, written as in any pod."""
    env_from: tuple[EnvFrom, ...] | None = None
    """Secrets and ConfigMaps whose keys all become environment variables."""
    resources: Resources | None = None
    volumes: tuple[Volume, ...] = Field(default=(), max_length=64)
    """The Secrets and ConfigMaps to mount. By default there are none."""
    volume_mounts: tuple[VolumeMount, ...] = ()
    """Where to mount the volumes that have no mountPath of their own."""
    service_account: Annotated[str, Field(pattern=f"^$|{OBJECT_NAME}")] | None = None
    """The name of the ServiceAccount that the pod runs as. By default the pod gets no token for the
    Kubernetes API."""
    priority_class_name: str | None = None
    """The name of the pod's PriorityClass. By default the cluster's default priority applies."""
    host_network: bool | None = None
    """If true, the pod uses its node's network, which a Wake-on-LAN broadcast needs. Default:
    false."""
    node_selector: dict[str, LabelValue] | None = None
    """Runs the pod only on nodes with these labels, such as those that can reach the machine's BMC.
    By default any other node that is awake may run it."""
    tolerations: tuple[PodToleration, ...] = ()
    """Further taints that the pod tolerates. It always tolerates those of the control plane."""
    security_context: SecurityContext | None = None
    image_pull_secrets: tuple[NamedObject, ...] | None = None
    """The Secrets with credentials for the image's registry, such as [{name: registry}]."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    """When the image is pulled. The default is Always for the tag latest or no tag, and otherwise
    IfNotPresent."""
    ttl_seconds_after_finished: Count = 600
    """How many seconds the finished Job and its log are kept."""
