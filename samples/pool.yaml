# A Group of two machines, which pods of your own switch with ipmitool. samples/power has the
# shorter form, with a built-in driver, which also reads whether a machine is on. First put the
# BMCs' password in a Secret:
#   kubectl -n homelab-autoscaler-system create secret generic bmc --from-literal=password=...
apiVersion: infra.homecluster.dev/v2alpha1
kind: Group
metadata:
  name: workers
  namespace: homelab-autoscaler-system
spec:
  scaleDownUnneededTime: 10m
  maxNodeProvisionTime: 12m
---
apiVersion: infra.homecluster.dev/v2alpha1
kind: Node
metadata:
  name: worker-01
  namespace: homelab-autoscaler-system
  labels:
    group: workers
spec:
  kubernetesNodeName: worker-01.homelab.local
  pricing: {hourlyRate: 0.04, podRate: 0.001}
  # This tells cluster-autoscaler the size of a machine that has never joined, so that a pod can
  # wake it. Remove it once the machine has joined, because it overrides the real size.
  nodeCapacity: {cpu: 4, memory: 8Gi}
  nodeLabels:
    topology.kubernetes.io/zone: basement
  startupPodSpec:
    image: gemtest/ipmitool:latest
    command: [ipmitool, -I, lanplus, -H, worker-01-bmc.homelab.local, -U, admin, -E]
    args: [power, "on"]
    env:
      - name: IPMI_PASSWORD
        valueFrom: {secretKeyRef: {name: bmc, key: password}}
  shutdownPodSpec:
    image: gemtest/ipmitool:latest
    command: [ipmitool, -I, lanplus, -H, worker-01-bmc.homelab.local, -U, admin, -E]
    args: [power, soft]
    env:
      - name: IPMI_PASSWORD
        valueFrom: {secretKeyRef: {name: bmc, key: password}}
---
# This machine costs more, so it is woken second. Its pods read the password from a mounted file.
apiVersion: infra.homecluster.dev/v2alpha1
kind: Node
metadata:
  name: worker-02
  namespace: homelab-autoscaler-system
  labels:
    group: workers
spec:
  kubernetesNodeName: worker-02.homelab.local
  pricing: {hourlyRate: 0.09, podRate: 0.001}
  nodeLabels:
    topology.kubernetes.io/zone: basement
  startupPodSpec:
    image: gemtest/ipmitool:latest
    command: [ipmitool, -I, lanplus, -H, worker-02-bmc.homelab.local, -U, admin, -f, /bmc/password]
    args: [power, "on"]
    volumes:
      - {name: bmc, secretName: bmc, mountPath: /bmc}
  shutdownPodSpec:
    image: gemtest/ipmitool:latest
    command: [ipmitool, -I, lanplus, -H, worker-02-bmc.homelab.local, -U, admin, -f, /bmc/password]
    args: [power, soft]
    volumes:
      - {name: bmc, secretName: bmc, mountPath: /bmc}
