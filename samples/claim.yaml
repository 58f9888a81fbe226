# Apply this claim to wake worker-01, and delete it to put the machine to sleep. cluster-autoscaler
# also puts the machine to sleep once it is idle. To prevent that, set spec.holdUntil to a later
# time.
apiVersion: infra.homecluster.dev/v2alpha1
kind: NodeClaim
metadata:
  name: by-hand
  namespace: homelab-autoscaler-system
spec:
  slotRef:
    name: worker-01
