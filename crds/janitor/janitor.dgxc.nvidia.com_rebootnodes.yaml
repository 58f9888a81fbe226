# Written by `make generate` from autoscaler/api/. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rebootnodes.janitor.dgxc.nvidia.com
spec:
  group: janitor.dgxc.nvidia.com
  names:
    categories:
    - janitor
    kind: RebootNode
    listKind: RebootNodeList
    plural: rebootnodes
    singular: rebootnode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .spec.force
      name: Force
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="NodeReady")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="NodeReady")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A RebootNode asks the janitor to drain a machine, power it off and on, and take it
          back into service.
        properties:
          apiVersion:
            description: Always janitor.dgxc.nvidia.com/v1alpha1.
            type: string
          kind:
            description: Always RebootNode.
            type: string
          metadata:
            type: object
          spec:
            description: Which machine to shut down, and whether it is drained first.
            properties:
              force:
                description: 'If true, the machine is shut down without a drain, and even if its kubelet
                  is silent. Node exclusions and guards still apply. Default: false.'
                type: boolean
              nodeName:
                description: The name of the Kubernetes Node to act on, as `kubectl get nodes` shows it.
                  It cannot be changed.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
                x-kubernetes-validations:
                - message: 'is immutable: make another object'
                  rule: self == oldSelf
            required:
            - nodeName
            type: object
          status:
            description: How far the request has got.
            properties:
              bootID:
                description: The Node's bootID before the reboot or termination. The request is meant
                  for that boot only.
                type: string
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
              observedGeneration:
                description: The metadata.generation that this status was computed from.
                type: integer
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
