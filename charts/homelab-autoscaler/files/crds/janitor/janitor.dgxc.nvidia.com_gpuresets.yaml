# Written by `make generate` from autoscaler/api/. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpuresets.janitor.dgxc.nvidia.com
spec:
  group: janitor.dgxc.nvidia.com
  names:
    categories:
    - janitor
    kind: GPUReset
    listKind: GPUResetList
    plural: gpuresets
    singular: gpureset
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Complete")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Complete")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A GPUReset asks the janitor to reset a node's GPUs. The GPU Operator's services on
          the node are stopped meanwhile. Your own pods are not drained, so move them first.
        properties:
          apiVersion:
            description: Always janitor.dgxc.nvidia.com/v1alpha1.
            type: string
          kind:
            description: Always GPUReset.
            type: string
          metadata:
            type: object
          spec:
            description: Which GPUs to reset, and on which node.
            properties:
              nodeName:
                description: The name of the Kubernetes Node to act on, as `kubectl get nodes` shows it.
                  It cannot be changed.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
                x-kubernetes-validations:
                - message: 'is immutable: make another object'
                  rule: self == oldSelf
              selector:
                description: Which GPUs to reset. By default all of the node's GPUs are reset. It cannot
                  be changed.
                properties:
                  pciBusIDs:
                    description: The PCI addresses of GPUs to reset, such as 0000:01:00.0.
                    items:
                      pattern: ^[0-9a-fA-F]{4}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\.[0-9a-fA-F]$
                      type: string
                    type: array
                  uuids:
                    description: The UUIDs of GPUs to reset, as `nvidia-smi -L` prints them.
                    items:
                      pattern: ^GPU-[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                      type: string
                    type: array
                type: object
            required:
            - nodeName
            type: object
            x-kubernetes-validations:
            - message: 'selector is immutable: make another object'
              rule: 'has(self.selector) ? has(oldSelf.selector) && self.selector == oldSelf.selector :
                !has(oldSelf.selector)'
          status:
            description: How far the reset has got.
            properties:
              completionTime:
                description: When the work ended, whether it succeeded or failed.
                format: date-time
                type: string
              conditions:
                description: What is going on, and why.
                items:
                  description: One observation about the object.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The metadata.generation that this was computed from.
                      type: integer
                    reason:
                      description: Why, in one word for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    type:
                      description: What was observed. Ready is always present; other types only while
                        they are true.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              jobRef:
                description: The Job that runs the reset.
                properties:
                  apiVersion:
                    description: The Job's API version, which is always batch/v1.
                    type: string
                  kind:
                    description: The kind, which is always Job.
                    type: string
                  name:
                    description: The Job's name.
                    type: string
                  namespace:
                    description: The Job's namespace, which is the operator's.
                    type: string
                  uid:
                    description: The Job's uid.
                    type: string
                type: object
              managedServices:
                description: The GPU Operator's services that are stopped on the node for the reset. This
                  is recorded before they are stopped.
                properties:
                  nodeLabels:
                    description: The node labels that deploy those services. They are restored however
                      the reset ends.
                    items:
                      type: string
                    type: array
                type: object
              observedGeneration:
                description: The metadata.generation that this status was computed from.
                type: integer
              phase:
                description: A summary of the conditions in one word.
                enum:
                - Pending
                - InProgress
                - Terminating
                - Succeeded
                - Failed
                - Unknown
                type: string
              startTime:
                description: When the work began. The timeout counts from here.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
