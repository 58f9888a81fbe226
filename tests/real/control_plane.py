"""etcd, Kubernetes' three servers and CoreDNS, on the always-on node's address."""

import base64
import json

import trustme

from tests.real import network, scratch, start, write

URL = f"https://{network.CONTROL_PLANE}:6443"
SILENCE_SECONDS = 15
"""How long a kubelet may be silent before Ready turns Unknown. Kubernetes' default is 50s."""

# Every namespace enforces `restricted` unless it says otherwise, but for these two.
_POD_SECURITY = {
    "apiVersion": "pod-security.admission.config.k8s.io/v1",
    "kind": "PodSecurityConfiguration",
    "defaults": {"enforce": "restricted"},
    "exemptions": {"namespaces": ["default", "kube-system"]},
}


def _encoded(blob):
    return base64.b64encode(blob.bytes()).decode()


class ControlPlane:
    def __init__(self, programs, coredns):
        self.programs = programs
        self._coredns = coredns
        self._authority = trustme.CA()
        self.authority_pem = self._authority.cert_pem.bytes().decode()
        self.admin = write(scratch() / "admin.conf", self.kubeconfig("admin", "system:masters"))

    def kubeconfig(self, user, group=None):
        """The text of a kubeconfig with this identity."""
        leaf = self._authority.issue_cert("client", common_name=user, organization_name=group)
        cluster = {"server": URL, "certificate-authority-data": _encoded(self._authority.cert_pem)}
        credentials = {
            "client-certificate-data": _encoded(leaf.cert_chain_pems[0]),
            "client-key-data": _encoded(leaf.private_key_pem),
        }
        return json.dumps(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "home",
                "contexts": [{"name": "home", "context": {"cluster": "home", "user": "home"}}],
                "clusters": [{"name": "home", "cluster": cluster}],
                "users": [{"name": "home", "user": credentials}],
            }
        )

    def start_api_server(self, namespace):
        """Start it, and etcd, in that network namespace."""
        self._namespace = namespace
        leaf = self._authority.issue_cert(
            network.CONTROL_PLANE,
            "10.96.0.1",
            "kubernetes.default.svc",
            common_name="kube-apiserver",
            organization_name="system:masters",
        )
        self._ca = write(scratch() / "ca.crt", self.authority_pem)
        self._key = write(scratch() / "server.key", leaf.private_key_pem.bytes().decode())
        certificate = write(scratch() / "server.crt", leaf.cert_chain_pems[0].bytes().decode())
        admission = {
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "AdmissionConfiguration",
            "plugins": [{"name": "PodSecurity", "configuration": _POD_SECURITY}],
        }
        self._start("etcd", data_dir=scratch() / "etcd", unsafe_no_fsync="true")
        self._start(
            "kube-apiserver",
            etcd_servers="http://127.0.0.1:2379",
            advertise_address=network.CONTROL_PLANE,
            service_cluster_ip_range=network.SERVICES,
            tls_cert_file=certificate,
            tls_private_key_file=self._key,
            client_ca_file=self._ca,
            kubelet_client_certificate=certificate,
            kubelet_client_key=self._key,
            kubelet_preferred_address_types="InternalIP",
            service_account_issuer="https://kubernetes.default.svc",
            service_account_key_file=self._key,
            service_account_signing_key_file=self._key,
            authorization_mode="Node,RBAC",
            enable_admission_plugins="NodeRestriction",
            admission_control_config_file=write(scratch() / "admission", json.dumps(admission)),
            allow_privileged="true",
            feature_gates="WatchList=false",  # this etcd is too old for it
        )

    def start_controllers(self, hosts):
        """Start the scheduler, the controller manager, and DNS for Services and these hosts."""
        shared = {"kubeconfig": self.admin, "leader_elect": "false", "secure_port": 0}
        self._start("kube-scheduler", **shared)
        self._start(
            "kube-controller-manager",
            **shared,
            service_account_private_key_file=self._key,
            root_ca_file=self._ca,
            flex_volume_plugin_dir=scratch() / "flexvolume",
            node_monitor_period="2s",
            node_monitor_grace_period=f"{SILENCE_SECONDS}s",
        )
        known = "".join(f"{address} {name}\n" for name, address in hosts.items())
        zones = (
            f".:53 {{\n  bind {network.CONTROL_PLANE}\n"
            f"  kubernetes cluster.local {{\n    kubeconfig {self.admin}\n  }}\n"
            f"  hosts {write(scratch() / 'hosts', known)} homelab.local\n}}\n"
        )
        corefile = write(scratch() / "Corefile", zones)
        start("coredns", *network.inside(self._namespace), self._coredns, "-conf", corefile)

    def _start(self, program, **flags):
        arguments = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
        start(program, *network.inside(self._namespace), self.programs / program, *arguments)
