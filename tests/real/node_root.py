"""A node's root file system: Debian, with a kubelet, its configuration and the images."""

import json
import shutil

from tests.real import images, network, run, scratch, write

KUBELET = "kubelet --config=/etc/kubernetes/kubelet.json --kubeconfig=/etc/kubernetes/kubelet.conf"
KUBE_PROXY = (
    f"kube-proxy --kubeconfig=/etc/kubernetes/proxy.conf --cluster-cidr={network.PODS} "
    # These would change the host, or need CAP_SYS_RESOURCE.
    "--conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 "
    "--conntrack-tcp-timeout-close-wait=0 --oom-score-adj=0"
)

_CONTAINERD = f"""\
version = 2
disabled_plugins = [
  "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{images.PAUSE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
"""
_KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/ca.crt"}},
    "clusterDNS": [network.CONTROL_PLANE],
    "clusterDomain": "cluster.local",
    "nodeLeaseDurationSeconds": 12,  # it is renewed four times in that
    "failSwapOn": False,
    "oomScoreAdj": 0,
    # The host's disk may be nearly full, and an image that is removed cannot be pulled again.
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "50Mi"},
}
_IMPORT = """
mount -t proc proc /proc
containerd & server=$!
until ctr version; do kill -0 $server; sleep 0.2; done
for archive in /mnt/*.tar; do ctr --namespace k8s.io images import $archive; done
kill $server; wait
"""


def create(plane, name, index, **kubelet_config):
    """Mount a new root for the Node of this name, and return it."""
    home = scratch() / name
    root = home / "root"
    for directory in ("root", "upper", "work"):
        (home / directory).mkdir(parents=True)
    layers = f"lowerdir={images.NODE_ROOT},upperdir={home}/upper,workdir={home}/work"
    run("mount", "-t", "overlay", "-o", layers, "overlay", root)
    # overlayfs cannot keep its layers on overlayfs, so these two are plain directories.
    for program in ("containerd", "kubelet"):
        (home / program).mkdir()
        (root / "var/lib" / program).mkdir(exist_ok=True)
        run("mount", "--bind", home / program, root / "var/lib" / program)
    for program in ("kubelet", "kube-proxy"):
        shutil.copy(plane.programs / program, root / "usr/local/bin")

    files = {
        "hostname": name,
        "hosts": f"127.0.0.1 localhost\n{network.node_address(index)} {name}\n",
        "resolv.conf": f"nameserver {network.CONTROL_PLANE}\n",
        "containerd/config.toml": _CONTAINERD,
        "cni/net.d/10-pods.conflist": json.dumps(network.cni_config(index)),
        "kubernetes/ca.crt": plane.authority_pem,
        "kubernetes/kubelet.json": json.dumps(_KUBELET_CONFIG | kubelet_config),
        "kubernetes/kubelet.conf": plane.kubeconfig(f"system:node:{name}", "system:nodes"),
        "kubernetes/proxy.conf": plane.kubeconfig("system:kube-proxy"),
    }
    for file, text in files.items():
        write(root / "etc" / file, text)
    write(root / "usr/local/bin/node-network", network.setup_script(index), 0o755)
    return root


def load_images(first, *others):
    """Unpack the images once, which would take minutes in the emulator, and give each a copy."""
    run("mount", "--bind", "-o", "ro", images.archives(), first / "mnt")
    namespaces = ("--mount", "--net", "--pid", "--fork", f"--root={first}")
    run("unshare", *namespaces, "sh", "-ec", _IMPORT, env={"PATH": "/usr/sbin:/usr/bin"})
    run("umount", first / "mnt")
    for other in others:
        run("cp", "--archive", first / "var/lib/containerd", other / "var/lib")
