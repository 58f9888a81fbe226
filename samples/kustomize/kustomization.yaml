# A Group of three machines that are switched over IPMI. Keep the BMCs' password out of Git, or
# encrypt it. To create its Secret by hand:
#   kubectl -n homelab-autoscaler-system create secret generic bmc --from-literal=password=...
# Check the files with: kubectl kustomize . | homelab-autoscaler validate -
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: homelab-autoscaler-system
resources:
  - group.yaml
  - slots.yaml
patches:
  # This patch gives every slot what the machines have in common. A pod that selects on a label can
  # wake the group only if all its slots declare that label.
  - target: {group: infra.homecluster.dev, kind: Node}
    patch: |
      apiVersion: infra.homecluster.dev/v2alpha1
      kind: Node
      metadata:
        name: every-slot
        labels:
          group: workers
      spec:
        power:
          ipmi: {username: admin, secretName: bmc}
        nodeLabels:
          topology.kubernetes.io/zone: basement
