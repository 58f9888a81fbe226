# Drains the machine, shuts it down, starts it again, and uncordons it once it is ready for pods.
# A machine that hangs cannot be drained, so add `force: true` to the spec for that.
apiVersion: janitor.dgxc.nvidia.com/v1alpha1
kind: RebootNode
metadata:
  # Each object runs once. `kubectl create -f` makes a new one with a new name every time.
  generateName: reboot-gpu-node-07-
spec:
  nodeName: gpu-node-07
