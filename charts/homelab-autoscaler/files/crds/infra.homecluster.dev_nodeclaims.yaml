# Written by `make generate` from autoscaler/api/. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeclaims.infra.homecluster.dev
spec:
  group: infra.homecluster.dev
  names:
    categories:
    - homelab
    kind: NodeClaim
    listKind: NodeClaimList
    plural: nodeclaims
    shortNames:
    - nc
    singular: nodeclaim
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.slotRef.name
      name: Slot
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .spec.requestedBy
      name: By
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v2alpha1
    schema:
      openAPIV3Schema:
        description: One request for one machine. Creating it wakes the machine; deleting it puts it to
          sleep.
        properties:
          apiVersion:
            description: Always infra.homecluster.dev/v2alpha1.
            type: string
          kind:
            description: Always NodeClaim.
            type: string
          metadata:
            type: object
          spec:
            description: Which machine is wanted, by whom, and for how long.
            properties:
              deadlineAt:
                description: When the boot fails, unless the kubelet is back. Overrides maxNodeProvisionTime.
                format: date-time
                type: string
              holdUntil:
                description: Keeps cluster-autoscaler from putting the machine to sleep before this time.
                format: date-time
                type: string
              maxNodeProvisionTime:
                description: How long the boot may take. The default is the group's.
                maxLength: 40
                pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]+)?)(ns|us|ms|s|m|h))+)$
                type: string
              request:
                description: The latest call that concerned this claim. Leave it out of a claim made by
                  hand.
                properties:
                  call:
                    description: A method of cluster-autoscaler's service, or Adopt, ShutdownRefused,
                      Hold, PendingPod, Reboot or Terminate.
                    type: string
                  delta:
                    description: The change of size that was asked for.
                    type: integer
                  group:
                    description: The group that was asked.
                    type: string
                  nodes:
                    description: The nodes that the call named.
                    items:
                      type: string
                    type: array
                type: object
              requestedAt:
                description: When they asked.
                format: date-time
                type: string
              requestedBy:
                description: Who wants the machine.
                type: string
              slotRef:
                description: The slot whose machine is wanted.
                properties:
                  name:
                    description: The name of a nodes.infra.homecluster.dev in the same namespace. Immutable.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                    x-kubernetes-validations:
                    - message: 'is immutable: make a claim for each slot'
                      rule: self == oldSelf
                required:
                - name
                type: object
              stop:
                description: The janitor's order to release the machine. Leave it out of a claim made
                  by hand.
                properties:
                  action:
                    description: After Reboot a new claim starts the machine. After Terminate this one
                      keeps it off.
                    enum:
                    - Reboot
                    - Terminate
                    type: string
                  bootId:
                    description: The boot that it is meant for.
                    type: string
                  by:
                    description: Who gave the order.
                    type: string
                  deadline:
                    description: No shutdown begins after this time.
                    format: date-time
                    type: string
                  force:
                    description: Whether the drain is skipped.
                    type: boolean
                  'off':
                    description: Whether the machine was off already, and so gets no shutdown pod.
                    type: boolean
                  uid:
                    description: The uid of the object that gave it.
                    type: string
                required:
                - action
                - by
                type: object
              ttlSecondsAfterFinished:
                description: 'How long a failed or completed claim is kept. Default: 3600.'
                maximum: 2147483647
                minimum: 0
                type: integer
            required:
            - slotRef
            type: object
            x-kubernetes-validations:
            - message: 'stop cannot be removed, as it may have begun: delete what gave the order'
              rule: '!has(oldSelf.stop) || has(self.stop)'
          status:
            description: How far the request has got.
            properties:
              attempt:
                description: How many startup Jobs were made.
                type: integer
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
              finishedAt:
                description: When the claim became final.
                format: date-time
                type: string
              observedGeneration:
                description: The metadata.generation that this status was computed from.
                type: integer
              phase:
                description: 'pending, booting and ready are live; failed and completed are final. Default:
                  pending.'
                enum:
                - pending
                - booting
                - ready
                - failed
                - completed
                type: string
              pluginsReadyAt:
                description: Since when the device plugins' pods have been Ready, after a resume from
                  suspend.
                format: date-time
                type: string
              readyAt:
                description: When the machine went into service.
                format: date-time
                type: string
              reason:
                description: What the claim waits for, or how it ended.
                type: string
              releasedAt:
                description: When the drain began.
                format: date-time
                type: string
              replacedBy:
                description: The claim that took over cluster-autoscaler's request when this boot failed.
                type: string
              returnedAt:
                description: When the kubelet was back.
                format: date-time
                type: string
              shutdown:
                description: The latest run of the shutdown pod.
                properties:
                  attempt:
                    description: Counts from 1.
                    type: integer
                  bootId:
                    description: The boot that a shutdown was meant for.
                    type: string
                  cut:
                    description: Whether this run cuts the power.
                    type: boolean
                  driver:
                    description: Absent for the slot's own pod.
                    enum:
                    - ipmi
                    - redfish
                    - wakeOnLan
                    - ssh
                    - http
                    - manual
                    type: string
                  endedAt:
                    description: When the end was seen.
                    format: date-time
                    type: string
                  exitCode:
                    description: The command's exit code.
                    type: integer
                  foundOn:
                    description: Whether the machine was on before any run of this claim.
                    type: boolean
                  job:
                    description: The Job's name.
                    type: string
                  obstacle:
                    description: What keeps, or kept, the pod from starting.
                    type: string
                  repeats:
                    description: Whether an earlier run got through, and this one only says it again.
                    type: boolean
                  report:
                    description: A driver pod's termination message, as JSON. It never holds a Secret's
                      value.
                    properties:
                      message:
                        description: What happened and, after a failure, what to do.
                        maxLength: 1024
                        type: string
                      outcome:
                        description: What came of a driver's run.
                        enum:
                        - SwitchedOn
                        - AlreadyOn
                        - Sent
                        - 'Off'
                        - StillOn
                        - BadCredentials
                        - Unreachable
                        - Untrusted
                        - Unlicensed
                        - Refused
                        - Misconfigured
                        type: string
                    required:
                    - outcome
                    - message
                    type: object
                  silentBefore:
                    description: Whether the kubelet was silent already, so that its silence proves nothing.
                    type: boolean
                  state:
                    description: 'How far the pod got. Vanished means that the Job was deleted before
                      it ended. Default: Requested.'
                    enum:
                    - Requested
                    - Waiting
                    - Running
                    - Succeeded
                    - Failed
                    - NeverStarted
                    - Vanished
                    type: string
                  withdrawn:
                    description: Whether the operator deleted the Job while its pod was still waiting.
                    type: boolean
                required:
                - job
                - attempt
                type: object
              silentSince:
                description: Since when the kubelet has not reported.
                format: date-time
                type: string
              startedAt:
                description: When the boot began.
                format: date-time
                type: string
              startup:
                description: The latest run of the startup pod.
                properties:
                  attempt:
                    description: Counts from 1.
                    type: integer
                  bootId:
                    description: The boot that a shutdown was meant for.
                    type: string
                  cut:
                    description: Whether this run cuts the power.
                    type: boolean
                  driver:
                    description: Absent for the slot's own pod.
                    enum:
                    - ipmi
                    - redfish
                    - wakeOnLan
                    - ssh
                    - http
                    - manual
                    type: string
                  endedAt:
                    description: When the end was seen.
                    format: date-time
                    type: string
                  exitCode:
                    description: The command's exit code.
                    type: integer
                  foundOn:
                    description: Whether the machine was on before any run of this claim.
                    type: boolean
                  job:
                    description: The Job's name.
                    type: string
                  obstacle:
                    description: What keeps, or kept, the pod from starting.
                    type: string
                  repeats:
                    description: Whether an earlier run got through, and this one only says it again.
                    type: boolean
                  report:
                    description: A driver pod's termination message, as JSON. It never holds a Secret's
                      value.
                    properties:
                      message:
                        description: What happened and, after a failure, what to do.
                        maxLength: 1024
                        type: string
                      outcome:
                        description: What came of a driver's run.
                        enum:
                        - SwitchedOn
                        - AlreadyOn
                        - Sent
                        - 'Off'
                        - StillOn
                        - BadCredentials
                        - Unreachable
                        - Untrusted
                        - Unlicensed
                        - Refused
                        - Misconfigured
                        type: string
                    required:
                    - outcome
                    - message
                    type: object
                  silentBefore:
                    description: Whether the kubelet was silent already, so that its silence proves nothing.
                    type: boolean
                  state:
                    description: 'How far the pod got. Vanished means that the Job was deleted before
                      it ended. Default: Requested.'
                    enum:
                    - Requested
                    - Waiting
                    - Running
                    - Succeeded
                    - Failed
                    - NeverStarted
                    - Vanished
                    type: string
                  withdrawn:
                    description: Whether the operator deleted the Job while its pod was still waiting.
                    type: boolean
                required:
                - job
                - attempt
                type: object
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
