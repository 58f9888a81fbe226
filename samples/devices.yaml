# A pod that needs two GPUs of over 40Gi on one NUMA node. It wakes the cheapest sleeping machine
# on which the operator has seen such a pair. NVIDIA's DRA driver installs the DeviceClass.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: large-pair
  namespace: default
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 2
            selectors:
              - cel:
                  expression: device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('40Gi'))
      constraints:
        - matchAttribute: resource.kubernetes.io/numaNode
---
apiVersion: v1
kind: Pod
metadata:
  name: train
  namespace: default
spec:
  restartPolicy: Never
  resourceClaims:
    - name: gpus
      resourceClaimTemplateName: large-pair
  containers:
    - name: train
      image: ubuntu:24.04
      command: [nvidia-smi, -L]
      resources:
        claims:
          - name: gpus
