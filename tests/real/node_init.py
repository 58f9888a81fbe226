"""The first process of a node in namespaces: `python -m tests.real.node_init ROOT`.

It cuts the node off from the host, and then becomes a shell that runs the node's servers.
"""

import os
import socket
import sys
import uuid
from pathlib import Path

from tests.real import node_root, run, sandbox, write

# A kubelet sets these unless they have these values already.
_SYSCTLS = {
    "kernel/keys/root_maxbytes": 25_000_000,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}
_SERVERS = f"""
umount --lazy /mnt && mount --make-rshared / || exit
containerd &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
{node_root.KUBE_PROXY} &
while true; do
  {node_root.KUBELET} & echo $! > /run/kubelet.pid
  wait $!
  sleep 1
done
"""


def _mount_kernel_files(root):
    run("mount", "-t", "tmpfs", "tmpfs", root / "run")
    run("mount", "-t", "proc", "proc", root / "proc")
    run("mount", "-t", "sysfs", "-o", "ro", "sysfs", root / "sys")
    run("mount", "-t", "tmpfs", "tmpfs", root / "sys/fs/cgroup")
    for controllers in sandbox.hierarchies():
        point = root / "sys/fs/cgroup" / controllers.removeprefix("name=")
        point.mkdir()
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        run("mount", "-t", "cgroup", "-o", options, "cgroup", point)


def _protect_sysctls(root):
    """Only this namespace's network can be changed. The rest is read-only, or a plain file."""
    sysctls = root / "proc/sys"
    run("mount", "--bind", sysctls, sysctls)
    run("mount", "--bind", sysctls / "net", sysctls / "net")
    run("mount", "-o", "remount,bind,ro", sysctls)
    for name, value in {**_SYSCTLS, "kernel/random/boot_id": uuid.uuid4()}.items():
        run("mount", "--bind", write(root / "run/sysctls" / name, f"{value}\n"), sysctls / name)


def main(root):
    assert os.getpid() == 1, "a node runs only in namespaces of its own"
    socket.sethostname((root / "etc/hostname").read_text())
    _mount_kernel_files(root)
    _protect_sysctls(root)
    # The kubelet insists on a kernel log, and the host's is none of its business.
    (root / "dev/kmsg").unlink(missing_ok=True)
    (root / "dev/kmsg").symlink_to("null")
    os.chdir(root)
    run("pivot_root", ".", "mnt")
    os.execve("/bin/bash", ["init", "-c", _SERVERS], {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin"})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
