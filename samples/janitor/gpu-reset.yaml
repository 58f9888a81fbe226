# Resets one GPU; without the selector it resets all of the node's GPUs. A reset drains nothing, so
# first move the pods that use the GPU. Use `kubectl create -f`: each run makes a new object.
apiVersion: janitor.dgxc.nvidia.com/v1alpha1
kind: GPUReset
metadata:
  generateName: reset-gpu-node-07-
spec:
  nodeName: gpu-node-07
  selector:
    pciBusIDs: ["0000:01:00.0"]
