# Drains the machine, powers it off and deletes its Node. No scale-up wakes it until you put it
# back, as docs/janitor.md describes. Use `kubectl create -f`: each run makes a new object.
apiVersion: janitor.dgxc.nvidia.com/v1alpha1
kind: TerminateNode
metadata:
  generateName: terminate-gpu-node-07-
spec:
  nodeName: gpu-node-07
