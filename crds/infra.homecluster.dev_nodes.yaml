# Written by `make generate` from autoscaler/api/. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodes.infra.homecluster.dev
spec:
  group: infra.homecluster.dev
  names:
    categories:
    - homelab
    kind: Node
    listKind: NodeList
    plural: nodes
    shortNames:
    - slot
    - slots
    singular: node
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.powerState
      name: PowerState
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.labels.group
      name: Group
      type: string
    - jsonPath: .spec.nodeLabels.topology\.kubernetes\.io/zone
      name: Zone
      type: string
    - jsonPath: .status.lastTransitionTime
      name: Since
      type: date
    - jsonPath: .status.activationsLast24H
      name: On24H
      type: integer
    - jsonPath: .spec.kubernetesNodeName
      name: Node
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v2alpha1
    schema:
      openAPIV3Schema:
        description: 'A slot: one physical machine that can be powered on and off. It belongs to the Group
          that its `group` label names.'
        properties:
          apiVersion:
            description: Always infra.homecluster.dev/v2alpha1.
            type: string
          kind:
            description: Always Node.
            type: string
          metadata:
            type: object
          spec:
            description: What the machine is. The operator never writes this.
            properties:
              expectedDevices:
                additionalProperties:
                  maximum: 2147483647
                  minimum: 0
                  type: integer
                description: How many cards each DRA driver should publish. A lower number accepts a removal.
                maxProperties: 64
                type: object
              kubernetesNodeName:
                description: The name under which the machine's kubelet registers. Immutable, and unique
                  among slots.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
                x-kubernetes-validations:
                - message: 'is immutable: make a new slot for another machine'
                  rule: self == oldSelf
              maintenance:
                description: While true, the machine is neither powered on nor off.
                type: boolean
              nodeAnnotations:
                additionalProperties:
                  type: string
                description: Annotations for the Kubernetes Node, kept like nodeLabels.
                maxProperties: 64
                type: object
              nodeCapacity:
                additionalProperties:
                  maxItems: 0
                  maxLength: 40
                  maxProperties: 0
                  minItems: 1
                  minProperties: 1
                  minimum: 0
                  not:
                    enum:
                    - true
                    - false
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                  x-kubernetes-preserve-unknown-fields: true
                description: Allocatable resources, such as cpu and memory. Each overrides what the machine
                  showed.
                type: object
              nodeLabels:
                additionalProperties:
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: Labels for the Kubernetes Node, written before it takes pods and put back
                  on drift.
                maxProperties: 64
                type: object
              nodeTaints:
                description: Taints for the Kubernetes Node, kept like nodeLabels.
                items:
                  description: A taint on the machine's Kubernetes Node.
                  properties:
                    effect:
                      description: What it does to pods that do not tolerate it.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's key.
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    value:
                      description: The taint's value.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - key
                  - effect
                  type: object
                maxItems: 64
                type: array
              power:
                description: Drivers that switch the machine, in each direction that has no pod spec of
                  its own.
                properties:
                  allowPowerCut:
                    description: Let the power be cut where a graceful shutdown was not enough. Never
                      after a veto.
                    type: boolean
                  http:
                    description: A smart plug, a KVM, a hypervisor, or anything else with an HTTP API.
                    properties:
                      caBundle:
                        description: PEM certificates to trust in place of the public authorities.
                        minLength: 1
                        type: string
                      cut:
                        description: Cuts its power, if allowPowerCut.
                        properties:
                          body:
                            description: Sent as it is.
                            type: string
                          headers:
                            additionalProperties:
                              type: string
                            description: Added to those of the driver.
                            type: object
                          method:
                            description: By default POST, and GET for the state.
                            enum:
                            - GET
                            - POST
                            - PUT
                            - PATCH
                            type: string
                          url:
                            description: Where it goes.
                            maxLength: 2048
                            pattern: ^https?://[^\s/]+(/\S*)?$
                            type: string
                        required:
                        - url
                        type: object
                      headers:
                        additionalProperties:
                          type: string
                        description: For every request.
                        type: object
                      insecureSkipVerify:
                        description: Accept any certificate.
                        type: boolean
                      secretName:
                        description: A Secret whose keys fill ${KEY}. With a username, its `password`
                          logs in.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      shutdown:
                        description: Shuts it down gracefully.
                        properties:
                          body:
                            description: Sent as it is.
                            type: string
                          headers:
                            additionalProperties:
                              type: string
                            description: Added to those of the driver.
                            type: object
                          method:
                            description: By default POST, and GET for the state.
                            enum:
                            - GET
                            - POST
                            - PUT
                            - PATCH
                            type: string
                          url:
                            description: Where it goes.
                            maxLength: 2048
                            pattern: ^https?://[^\s/]+(/\S*)?$
                            type: string
                        required:
                        - url
                        type: object
                      startup:
                        description: Switches the machine on.
                        properties:
                          body:
                            description: Sent as it is.
                            type: string
                          headers:
                            additionalProperties:
                              type: string
                            description: Added to those of the driver.
                            type: object
                          method:
                            description: By default POST, and GET for the state.
                            enum:
                            - GET
                            - POST
                            - PUT
                            - PATCH
                            type: string
                          url:
                            description: Where it goes.
                            maxLength: 2048
                            pattern: ^https?://[^\s/]+(/\S*)?$
                            type: string
                        required:
                        - url
                        type: object
                      state:
                        description: A request whose answer says whether the machine is on.
                        properties:
                          body:
                            description: Sent as it is.
                            type: string
                          field:
                            description: The dotted path to the value in a JSON answer. Without it the
                              whole answer is the value.
                            minLength: 1
                            type: string
                          headers:
                            additionalProperties:
                              type: string
                            description: Added to those of the driver.
                            type: object
                          method:
                            description: By default POST, and GET for the state.
                            enum:
                            - GET
                            - POST
                            - PUT
                            - PATCH
                            type: string
                          offValue:
                            description: The value that means off.
                            type: string
                          onValue:
                            description: The value that means on.
                            type: string
                          url:
                            description: Where it goes.
                            maxLength: 2048
                            pattern: ^https?://[^\s/]+(/\S*)?$
                            type: string
                        required:
                        - url
                        - onValue
                        - offValue
                        type: object
                      username:
                        description: The user. Else the Secret's key `username`.
                        minLength: 1
                        type: string
                    type: object
                  ipmi:
                    description: A BMC that speaks IPMI 2.0 over LAN.
                    properties:
                      cipherSuite:
                        description: Offer only this cipher suite. By default 17 is tried, and then 3.
                        enum:
                        - 3
                        - 17
                        type: integer
                      host:
                        description: The BMC's name or address.
                        maxLength: 253
                        pattern: ^[A-Za-z0-9_:][-A-Za-z0-9_.:%]*$
                        type: string
                      port:
                        description: 'Its UDP port. Default: 623.'
                        maximum: 65535
                        minimum: 1
                        type: integer
                      secretName:
                        description: A Secret with the key `password`.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      username:
                        description: The user. Else the Secret's key `username`.
                        minLength: 1
                        type: string
                    required:
                    - host
                    - secretName
                    type: object
                  manual:
                    description: A person presses the button, when an Event and a metric ask for it.
                    properties:
                      instructions:
                        description: Added to the request, such as where the machine stands.
                        maxLength: 256
                        type: string
                    type: object
                  nodeSelector:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Run the drivers' pods only on nodes with these labels, such as those
                      that reach the BMC.
                    type: object
                  redfish:
                    description: A BMC that speaks Redfish.
                    properties:
                      caBundle:
                        description: PEM certificates to trust in place of the public authorities.
                        minLength: 1
                        type: string
                      insecureSkipVerify:
                        description: Accept any certificate.
                        type: boolean
                      secretName:
                        description: A Secret with the key `password`.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      system:
                        description: The system's id, where the BMC has more than one.
                        minLength: 1
                        type: string
                      url:
                        description: The BMC, such as https://bmc.example.com.
                        maxLength: 2048
                        pattern: ^https?://[^\s/]+(/\S*)?$
                        type: string
                      username:
                        description: The user. Else the Secret's key `username`.
                        minLength: 1
                        type: string
                    required:
                    - url
                    - secretName
                    type: object
                  repeatAfter:
                    description: When a startup is sent again while the kubelet is not back. 30s by default;
                      doubles twice.
                    maxLength: 40
                    pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]+)?)(ns|us|ms|s|m|h))+)$
                    type: string
                  ssh:
                    description: Switches off only, by running a command on the machine.
                    properties:
                      command:
                        description: 'What shuts the machine down. It vetoes by failing. Default: sudo
                          -n systemctl poweroff.'
                        minLength: 1
                        type: string
                      host:
                        description: The machine's name or address.
                        maxLength: 253
                        pattern: ^[A-Za-z0-9_:][-A-Za-z0-9_.:%]*$
                        type: string
                      hostKey:
                        description: The machine's public host key, as ssh-keyscan prints it. Any other
                          key is refused.
                        minLength: 1
                        type: string
                      port:
                        description: 'Its SSH port. Default: 22.'
                        maximum: 65535
                        minimum: 1
                        type: integer
                      secretName:
                        description: A Secret with the key `ssh-privatekey`, or else `password`.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      username:
                        description: The user. Else the Secret's key `username`.
                        minLength: 1
                        type: string
                    required:
                    - host
                    - secretName
                    - hostKey
                    type: object
                  tolerations:
                    description: Tolerated by the drivers' pods, beside the control plane's taints.
                    items:
                      description: A taint that the pod tolerates.
                      properties:
                        effect:
                          description: The taint's effect. Empty matches all.
                          enum:
                          - ''
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The taint's key. Empty, with Exists, matches all.
                          type: string
                        operator:
                          description: How the value is compared.
                          enum:
                          - Exists
                          - Equal
                          type: string
                        tolerationSeconds:
                          description: How long a NoExecute taint is tolerated.
                          type: integer
                        value:
                          description: The taint's value.
                          type: string
                      type: object
                    type: array
                  wakeOnLan:
                    description: Switches on only. The packet is sent from the host network of a node
                      that is awake.
                    properties:
                      address:
                        description: 'Where to send the packet: best, the broadcast address of the machine''s
                          subnet. Default: 255.255.255.255.'
                        maxLength: 253
                        pattern: ^[A-Za-z0-9_:][-A-Za-z0-9_.:%]*$
                        type: string
                      mac:
                        description: The hardware address of the machine's network card.
                        pattern: ^[0-9A-Fa-f]{2}([-:][0-9A-Fa-f]{2}){5}$
                        type: string
                      port:
                        description: 'The UDP port. Default: 9.'
                        maximum: 65535
                        minimum: 1
                        type: integer
                    required:
                    - mac
                    type: object
                type: object
              pricing:
                description: What the machine costs, in any one currency. The cheapest free slot is woken
                  first.
                properties:
                  hourlyRate:
                    description: The cost of an hour switched on, such as 0.04.
                    maxItems: 0
                    maxLength: 40
                    maxProperties: 0
                    minItems: 1
                    minProperties: 1
                    minimum: 0
                    not:
                      enum:
                      - true
                      - false
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)$
                    x-kubernetes-preserve-unknown-fields: true
                  podRate:
                    description: The worth of one pod for an hour, for cluster-autoscaler's price expander.
                    maxItems: 0
                    maxLength: 40
                    maxProperties: 0
                    minItems: 1
                    minProperties: 1
                    minimum: 0
                    not:
                      enum:
                      - true
                      - false
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)$
                    x-kubernetes-preserve-unknown-fields: true
                  watts:
                    description: The machine's typical draw. Among equally priced slots the lowest is
                      woken first.
                    maxItems: 0
                    maxLength: 40
                    maxProperties: 0
                    minItems: 1
                    minProperties: 1
                    minimum: 0
                    not:
                      enum:
                      - true
                      - false
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)$
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - hourlyRate
                - podRate
                type: object
              shutdownPodSpec:
                description: The pod that switches the machine off. It vetoes by failing while the machine
                  stays up.
                properties:
                  args:
                    description: The command's arguments. $(NAME) stands for an environment variable.
                    items:
                      type: string
                    type: array
                  command:
                    description: Replaces the image's entrypoint.
                    items:
                      type: string
                    type: array
                  env:
                    description: Environment variables.
                    items:
                      description: An environment variable.
                      properties:
                        name:
                          description: Its name.
                          minLength: 1
                          type: string
                        value:
                          description: Its value. Keep passwords in a Secret, and use valueFrom.
                          type: string
                        valueFrom:
                          description: Where the kubelet finds a variable's value.
                          properties:
                            configMapKeyRef:
                              description: One key of a Secret or ConfigMap.
                              properties:
                                key:
                                  description: The key.
                                  minLength: 1
                                  type: string
                                name:
                                  description: Its name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                optional:
                                  description: Start the pod even if it is missing.
                                  type: boolean
                              required:
                              - name
                              - key
                              type: object
                            fieldRef:
                              description: A field of the pod itself.
                              properties:
                                apiVersion:
                                  description: The version that the path is written for.
                                  type: string
                                fieldPath:
                                  description: The field, such as spec.nodeName.
                                  minLength: 1
                                  type: string
                              required:
                              - fieldPath
                              type: object
                            resourceFieldRef:
                              description: A request or limit of the container.
                              properties:
                                containerName:
                                  description: The container, which is named power.
                                  type: string
                                divisor:
                                  description: The unit of the value.
                                  maxItems: 0
                                  maxLength: 40
                                  maxProperties: 0
                                  minItems: 1
                                  minProperties: 1
                                  minimum: 0
                                  not:
                                    enum:
                                    - true
                                    - false
                                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                                  x-kubernetes-preserve-unknown-fields: true
                                resource:
                                  description: Which one, such as limits.memory.
                                  minLength: 1
                                  type: string
                              required:
                              - resource
                              type: object
                            secretKeyRef:
                              description: One key of a Secret or ConfigMap.
                              properties:
                                key:
                                  description: The key.
                                  minLength: 1
                                  type: string
                                name:
                                  description: Its name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                optional:
                                  description: Start the pod even if it is missing.
                                  type: boolean
                              required:
                              - name
                              - key
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  envFrom:
                    description: Secrets and ConfigMaps to take variables from.
                    items:
                      description: A Secret or ConfigMap whose keys all become variables.
                      properties:
                        configMapRef:
                          description: A Secret or ConfigMap in the operator's namespace.
                          properties:
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            optional:
                              description: Start the pod even if it is missing.
                              type: boolean
                          required:
                          - name
                          type: object
                        prefix:
                          description: Put before each name.
                          type: string
                        secretRef:
                          description: A Secret or ConfigMap in the operator's namespace.
                          properties:
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            optional:
                              description: Start the pod even if it is missing.
                              type: boolean
                          required:
                          - name
                          type: object
                      type: object
                    type: array
                  hostNetwork:
                    description: Use the node's network, as Wake-on-LAN must.
                    type: boolean
                  image:
                    description: The container's image.
                    minLength: 1
                    type: string
                  imagePullPolicy:
                    description: When the image is pulled.
                    enum:
                    - Always
                    - IfNotPresent
                    - Never
                    type: string
                  imagePullSecrets:
                    description: Credentials for the image's registry.
                    items:
                      description: An object in the operator's namespace.
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  nodeSelector:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Run only on nodes with these labels.
                    type: object
                  priorityClassName:
                    description: The pod's PriorityClass.
                    type: string
                  resources:
                    description: What the container needs.
                    properties:
                      limits:
                        additionalProperties:
                          maxItems: 0
                          maxLength: 40
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                          minimum: 0
                          not:
                            enum:
                            - true
                            - false
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: What the container may use at most.
                        type: object
                      requests:
                        additionalProperties:
                          maxItems: 0
                          maxLength: 40
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                          minimum: 0
                          not:
                            enum:
                            - true
                            - false
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: What the scheduler sets aside.
                        type: object
                    type: object
                  securityContext:
                    description: The container's security context, and the pod's fsGroup and supplementalGroups.
                    properties:
                      allowPrivilegeEscalation:
                        description: Let a process gain more privileges than its parent.
                        type: boolean
                      appArmorProfile:
                        description: A seccomp or AppArmor profile.
                        properties:
                          localhostProfile:
                            description: The profile on the node, with Localhost.
                            type: string
                          type:
                            description: Where it comes from.
                            enum:
                            - RuntimeDefault
                            - Localhost
                            - Unconfined
                            type: string
                        required:
                        - type
                        type: object
                      capabilities:
                        description: Linux capabilities.
                        properties:
                          add:
                            description: Granted.
                            items:
                              type: string
                            type: array
                          drop:
                            description: Taken away.
                            items:
                              type: string
                            type: array
                        type: object
                      fsGroup:
                        description: The group that owns the mounted files.
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      privileged:
                        description: Run with all of the host's privileges.
                        type: boolean
                      readOnlyRootFilesystem:
                        description: Mount the image read-only.
                        type: boolean
                      runAsGroup:
                        description: The group id.
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      runAsNonRoot:
                        description: Refuse to start as root.
                        type: boolean
                      runAsUser:
                        description: The user id.
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      seLinuxOptions:
                        description: An SELinux context.
                        properties:
                          level:
                            description: Its level.
                            type: string
                          role:
                            description: Its role.
                            type: string
                          type:
                            description: Its type.
                            type: string
                          user:
                            description: Its user.
                            type: string
                        type: object
                      seccompProfile:
                        description: A seccomp or AppArmor profile.
                        properties:
                          localhostProfile:
                            description: The profile on the node, with Localhost.
                            type: string
                          type:
                            description: Where it comes from.
                            enum:
                            - RuntimeDefault
                            - Localhost
                            - Unconfined
                            type: string
                        required:
                        - type
                        type: object
                      supplementalGroups:
                        description: More groups for the process.
                        items:
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        type: array
                    type: object
                  serviceAccount:
                    description: The pod's account. Without one it gets no API token.
                    pattern: ^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  tolerations:
                    description: Tolerated beside the control plane's taints.
                    items:
                      description: A taint that the pod tolerates.
                      properties:
                        effect:
                          description: The taint's effect. Empty matches all.
                          enum:
                          - ''
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The taint's key. Empty, with Exists, matches all.
                          type: string
                        operator:
                          description: How the value is compared.
                          enum:
                          - Exists
                          - Equal
                          type: string
                        tolerationSeconds:
                          description: How long a NoExecute taint is tolerated.
                          type: integer
                        value:
                          description: The taint's value.
                          type: string
                      type: object
                    type: array
                  ttlSecondsAfterFinished:
                    description: 'How long the finished Job and its log are kept. Default: 600.'
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  volumeMounts:
                    description: Where volumes that have no mountPath of their own appear.
                    items:
                      description: Where a volume appears in the container.
                      properties:
                        mountPath:
                          description: The path.
                          minLength: 1
                          type: string
                        name:
                          description: The volume.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        readOnly:
                          description: Mount it read-only.
                          type: boolean
                        subPath:
                          description: Mount only this file of the volume.
                          type: string
                      required:
                      - name
                      - mountPath
                      type: object
                    type: array
                  volumes:
                    description: Secrets and ConfigMaps to mount.
                    items:
                      description: A Secret or ConfigMap for the pod, in the short form or as in any pod.
                      properties:
                        configMap:
                          description: A ConfigMap, as in any pod.
                          properties:
                            defaultMode:
                              description: The files' permission bits.
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            items:
                              description: Mount only these keys.
                              items:
                                description: A key and the file that it becomes.
                                properties:
                                  key:
                                    description: The key.
                                    minLength: 1
                                    type: string
                                  mode:
                                    description: The file's permission bits.
                                    maximum: 2147483647
                                    minimum: 0
                                    type: integer
                                  path:
                                    description: The file, relative to the mount.
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - path
                                type: object
                              type: array
                            name:
                              description: The ConfigMap.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            optional:
                              description: Start the pod even if the source is missing.
                              type: boolean
                          required:
                          - name
                          type: object
                        configMapName:
                          description: Short for configMap.name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        mountPath:
                          description: Mount it here, with no entry in volumeMounts.
                          minLength: 1
                          type: string
                        name:
                          description: The volume's name.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        secret:
                          description: A Secret, as in any pod.
                          properties:
                            defaultMode:
                              description: The files' permission bits.
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            items:
                              description: Mount only these keys.
                              items:
                                description: A key and the file that it becomes.
                                properties:
                                  key:
                                    description: The key.
                                    minLength: 1
                                    type: string
                                  mode:
                                    description: The file's permission bits.
                                    maximum: 2147483647
                                    minimum: 0
                                    type: integer
                                  path:
                                    description: The file, relative to the mount.
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - path
                                type: object
                              type: array
                            optional:
                              description: Start the pod even if the source is missing.
                              type: boolean
                            secretName:
                              description: The Secret.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - secretName
                          type: object
                        secretName:
                          description: Short for secret.secretName.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: name exactly one of secretName, configMapName, secret and configMap
                        rule: '[has(self.secretName), has(self.configMapName), has(self.secret), has(self.configMap)].exists_one(given,
                          given)'
                    maxItems: 64
                    type: array
                required:
                - image
                type: object
              startupPodSpec:
                description: The pod that switches the machine on. Its command runs once for each wake.
                properties:
                  args:
                    description: The command's arguments. $(NAME) stands for an environment variable.
                    items:
                      type: string
                    type: array
                  command:
                    description: Replaces the image's entrypoint.
                    items:
                      type: string
                    type: array
                  env:
                    description: Environment variables.
                    items:
                      description: An environment variable.
                      properties:
                        name:
                          description: Its name.
                          minLength: 1
                          type: string
                        value:
                          description: Its value. Keep passwords in a Secret, and use valueFrom.
                          type: string
                        valueFrom:
                          description: Where the kubelet finds a variable's value.
                          properties:
                            configMapKeyRef:
                              description: One key of a Secret or ConfigMap.
                              properties:
                                key:
                                  description: The key.
                                  minLength: 1
                                  type: string
                                name:
                                  description: Its name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                optional:
                                  description: Start the pod even if it is missing.
                                  type: boolean
                              required:
                              - name
                              - key
                              type: object
                            fieldRef:
                              description: A field of the pod itself.
                              properties:
                                apiVersion:
                                  description: The version that the path is written for.
                                  type: string
                                fieldPath:
                                  description: The field, such as spec.nodeName.
                                  minLength: 1
                                  type: string
                              required:
                              - fieldPath
                              type: object
                            resourceFieldRef:
                              description: A request or limit of the container.
                              properties:
                                containerName:
                                  description: The container, which is named power.
                                  type: string
                                divisor:
                                  description: The unit of the value.
                                  maxItems: 0
                                  maxLength: 40
                                  maxProperties: 0
                                  minItems: 1
                                  minProperties: 1
                                  minimum: 0
                                  not:
                                    enum:
                                    - true
                                    - false
                                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                                  x-kubernetes-preserve-unknown-fields: true
                                resource:
                                  description: Which one, such as limits.memory.
                                  minLength: 1
                                  type: string
                              required:
                              - resource
                              type: object
                            secretKeyRef:
                              description: One key of a Secret or ConfigMap.
                              properties:
                                key:
                                  description: The key.
                                  minLength: 1
                                  type: string
                                name:
                                  description: Its name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                optional:
                                  description: Start the pod even if it is missing.
                                  type: boolean
                              required:
                              - name
                              - key
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  envFrom:
                    description: Secrets and ConfigMaps to take variables from.
                    items:
                      description: A Secret or ConfigMap whose keys all become variables.
                      properties:
                        configMapRef:
                          description: A Secret or ConfigMap in the operator's namespace.
                          properties:
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            optional:
                              description: Start the pod even if it is missing.
                              type: boolean
                          required:
                          - name
                          type: object
                        prefix:
                          description: Put before each name.
                          type: string
                        secretRef:
                          description: A Secret or ConfigMap in the operator's namespace.
                          properties:
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            optional:
                              description: Start the pod even if it is missing.
                              type: boolean
                          required:
                          - name
                          type: object
                      type: object
                    type: array
                  hostNetwork:
                    description: Use the node's network, as Wake-on-LAN must.
                    type: boolean
                  image:
                    description: The container's image.
                    minLength: 1
                    type: string
                  imagePullPolicy:
                    description: When the image is pulled.
                    enum:
                    - Always
                    - IfNotPresent
                    - Never
                    type: string
                  imagePullSecrets:
                    description: Credentials for the image's registry.
                    items:
                      description: An object in the operator's namespace.
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  nodeSelector:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Run only on nodes with these labels.
                    type: object
                  priorityClassName:
                    description: The pod's PriorityClass.
                    type: string
                  resources:
                    description: What the container needs.
                    properties:
                      limits:
                        additionalProperties:
                          maxItems: 0
                          maxLength: 40
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                          minimum: 0
                          not:
                            enum:
                            - true
                            - false
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: What the container may use at most.
                        type: object
                      requests:
                        additionalProperties:
                          maxItems: 0
                          maxLength: 40
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                          minimum: 0
                          not:
                            enum:
                            - true
                            - false
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: What the scheduler sets aside.
                        type: object
                    type: object
                  securityContext:
                    description: The container's security context, and the pod's fsGroup and supplementalGroups.
                    properties:
                      allowPrivilegeEscalation:
                        description: Let a process gain more privileges than its parent.
                        type: boolean
                      appArmorProfile:
                        description: A seccomp or AppArmor profile.
                        properties:
                          localhostProfile:
                            description: The profile on the node, with Localhost.
                            type: string
                          type:
                            description: Where it comes from.
                            enum:
                            - RuntimeDefault
                            - Localhost
                            - Unconfined
                            type: string
                        required:
                        - type
                        type: object
                      capabilities:
                        description: Linux capabilities.
                        properties:
                          add:
                            description: Granted.
                            items:
                              type: string
                            type: array
                          drop:
                            description: Taken away.
                            items:
                              type: string
                            type: array
                        type: object
                      fsGroup:
                        description: The group that owns the mounted files.
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      privileged:
                        description: Run with all of the host's privileges.
                        type: boolean
                      readOnlyRootFilesystem:
                        description: Mount the image read-only.
                        type: boolean
                      runAsGroup:
                        description: The group id.
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      runAsNonRoot:
                        description: Refuse to start as root.
                        type: boolean
                      runAsUser:
                        description: The user id.
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      seLinuxOptions:
                        description: An SELinux context.
                        properties:
                          level:
                            description: Its level.
                            type: string
                          role:
                            description: Its role.
                            type: string
                          type:
                            description: Its type.
                            type: string
                          user:
                            description: Its user.
                            type: string
                        type: object
                      seccompProfile:
                        description: A seccomp or AppArmor profile.
                        properties:
                          localhostProfile:
                            description: The profile on the node, with Localhost.
                            type: string
                          type:
                            description: Where it comes from.
                            enum:
                            - RuntimeDefault
                            - Localhost
                            - Unconfined
                            type: string
                        required:
                        - type
                        type: object
                      supplementalGroups:
                        description: More groups for the process.
                        items:
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        type: array
                    type: object
                  serviceAccount:
                    description: The pod's account. Without one it gets no API token.
                    pattern: ^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  tolerations:
                    description: Tolerated beside the control plane's taints.
                    items:
                      description: A taint that the pod tolerates.
                      properties:
                        effect:
                          description: The taint's effect. Empty matches all.
                          enum:
                          - ''
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The taint's key. Empty, with Exists, matches all.
                          type: string
                        operator:
                          description: How the value is compared.
                          enum:
                          - Exists
                          - Equal
                          type: string
                        tolerationSeconds:
                          description: How long a NoExecute taint is tolerated.
                          type: integer
                        value:
                          description: The taint's value.
                          type: string
                      type: object
                    type: array
                  ttlSecondsAfterFinished:
                    description: 'How long the finished Job and its log are kept. Default: 600.'
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  volumeMounts:
                    description: Where volumes that have no mountPath of their own appear.
                    items:
                      description: Where a volume appears in the container.
                      properties:
                        mountPath:
                          description: The path.
                          minLength: 1
                          type: string
                        name:
                          description: The volume.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        readOnly:
                          description: Mount it read-only.
                          type: boolean
                        subPath:
                          description: Mount only this file of the volume.
                          type: string
                      required:
                      - name
                      - mountPath
                      type: object
                    type: array
                  volumes:
                    description: Secrets and ConfigMaps to mount.
                    items:
                      description: A Secret or ConfigMap for the pod, in the short form or as in any pod.
                      properties:
                        configMap:
                          description: A ConfigMap, as in any pod.
                          properties:
                            defaultMode:
                              description: The files' permission bits.
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            items:
                              description: Mount only these keys.
                              items:
                                description: A key and the file that it becomes.
                                properties:
                                  key:
                                    description: The key.
                                    minLength: 1
                                    type: string
                                  mode:
                                    description: The file's permission bits.
                                    maximum: 2147483647
                                    minimum: 0
                                    type: integer
                                  path:
                                    description: The file, relative to the mount.
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - path
                                type: object
                              type: array
                            name:
                              description: The ConfigMap.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            optional:
                              description: Start the pod even if the source is missing.
                              type: boolean
                          required:
                          - name
                          type: object
                        configMapName:
                          description: Short for configMap.name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        mountPath:
                          description: Mount it here, with no entry in volumeMounts.
                          minLength: 1
                          type: string
                        name:
                          description: The volume's name.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        secret:
                          description: A Secret, as in any pod.
                          properties:
                            defaultMode:
                              description: The files' permission bits.
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            items:
                              description: Mount only these keys.
                              items:
                                description: A key and the file that it becomes.
                                properties:
                                  key:
                                    description: The key.
                                    minLength: 1
                                    type: string
                                  mode:
                                    description: The file's permission bits.
                                    maximum: 2147483647
                                    minimum: 0
                                    type: integer
                                  path:
                                    description: The file, relative to the mount.
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - path
                                type: object
                              type: array
                            optional:
                              description: Start the pod even if the source is missing.
                              type: boolean
                            secretName:
                              description: The Secret.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - secretName
                          type: object
                        secretName:
                          description: Short for secret.secretName.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: name exactly one of secretName, configMapName, secret and configMap
                        rule: '[has(self.secretName), has(self.configMapName), has(self.secret), has(self.configMap)].exists_one(given,
                          given)'
                    maxItems: 64
                    type: array
                required:
                - image
                type: object
              taintsToRemove:
                description: Taints to leave out of the group's template. The Node itself is not touched.
                items:
                  description: Matches taints.
                  properties:
                    effect:
                      description: Match only this effect.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's key.
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    value:
                      description: Match only this value.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - key
                  type: object
                type: array
            required:
            - kubernetesNodeName
            - pricing
            type: object
            x-kubernetes-validations:
            - message: 'startupPodSpec is required: add it, or power with ipmi, redfish, wakeOnLan, http.startup
                or manual'
              rule: has(self.startupPodSpec) || self.?power.?wakeOnLan.hasValue() || self.?power.?ipmi.hasValue()
                || self.?power.?redfish.hasValue() || self.?power.?manual.hasValue() || self.?power.?http.?startup.hasValue()
            - message: 'shutdownPodSpec is required: add it, or power with ipmi, redfish, ssh, http.shutdown
                or manual'
              rule: has(self.shutdownPodSpec) || self.?power.?ssh.hasValue() || self.?power.?ipmi.hasValue()
                || self.?power.?redfish.hasValue() || self.?power.?manual.hasValue() || self.?power.?http.?shutdown.hasValue()
          status:
            description: What the operator has seen of the machine.
            properties:
              activationsLast24H:
                description: How often it came up in the last 24 hours.
                type: integer
              activationsTotal:
                description: How often it has come up.
                type: integer
              claimSequence:
                description: The number in the name of the latest claim.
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
              failedBoots:
                description: Failed boots in a row.
                type: integer
              gpu:
                description: What the GPU monitor has found. This outlives sleep, and the Kubernetes Node.
                properties:
                  cleared:
                    description: The last value of the clear-gpu-faults annotation that was acted on.
                    type: string
                  clearedAt:
                    description: When a person or a reset last cleared the faults. The monitor forgets
                      older Xids.
                    format: date-time
                    type: string
                  dismissed:
                    description: The marks of the reports that do not count, as a person has cleared them.
                    items:
                      type: string
                    type: array
                  faults:
                    description: While there is one, the node is cordoned and the slot is not woken automatically.
                    items:
                      description: A fatal finding of the GPU monitor.
                      properties:
                        bootID:
                          description: The boot in which it was made.
                          type: string
                        check:
                          description: The type of the node condition.
                          type: string
                        mark:
                          description: Tells this report from any other.
                          type: string
                        message:
                          description: That condition's message.
                          type: string
                      required:
                      - check
                      - message
                      - mark
                      - bootID
                      type: object
                    type: array
                  note:
                    description: What remediation does about the faults, or why it does nothing.
                    type: string
                  remediations:
                    description: The latest attempts, oldest first. They are the slot's budget.
                    items:
                      description: One attempt to mend a fault.
                      properties:
                        kind:
                          description: What the janitor is asked for.
                          enum:
                          - RebootNode
                          - GPUReset
                          type: string
                        message:
                          description: What it waits for, or how it ended.
                          type: string
                        name:
                          description: The name of that request.
                          type: string
                        stage:
                          description: How far it got.
                          enum:
                          - draining
                          - requested
                          - succeeded
                          - failed
                          - cancelled
                          type: string
                        startedAt:
                          description: When it began.
                          format: date-time
                          type: string
                        uuids:
                          description: The GPUs to reset.
                          items:
                            type: string
                          type: array
                      required:
                      - kind
                      - name
                      - startedAt
                      - stage
                      type: object
                    type: array
                  since:
                    description: When the slot last went from no fault to one.
                    format: date-time
                    type: string
                type: object
              health:
                description: offline is asleep on purpose; lost went silent while in service.
                enum:
                - healthy
                - unhealthy
                - offline
                - lost
                - unknown
                type: string
              inventory:
                description: What the machine last showed while in service. The group's template is built
                  from it.
                properties:
                  allocatable:
                    additionalProperties:
                      type: string
                    description: Its resources. A count of devices never falls here; nodeCapacity overrides
                      it.
                    type: object
                  devicePlugins:
                    description: The DaemonSets and static pods that may offer its devices, as namespace/name.
                      The gate waits for them after a resume. Absent until the machine has been in service
                      with devices.
                    items:
                      type: string
                    type: array
                  devicePools:
                    description: The pools that they are in.
                    items:
                      description: A pool of ResourceSlices that was seen complete.
                      properties:
                        absent:
                          description: True once the machine has been in service without it, in a later
                            boot.
                          type: boolean
                        bootID:
                          description: The boot in which it was last seen complete.
                          type: string
                        driver:
                          description: The driver that publishes it.
                          type: string
                        name:
                          description: The pool's name.
                          type: string
                        sharedCounters:
                          description: What its devices share.
                          items:
                            description: What the partitions of one card share.
                            properties:
                              counters:
                                additionalProperties:
                                  type: string
                                description: How much there is of each.
                                type: object
                              name:
                                description: The name by which devices draw on it.
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                        tooLarge:
                          description: True if its devices would not fit into this status, and are left
                            out.
                          type: boolean
                      required:
                      - driver
                      - name
                      type: object
                    type: array
                  devices:
                    description: The devices of its ResourceSlices.
                    items:
                      description: One device of a ResourceSlice.
                      properties:
                        allowMultipleAllocations:
                          description: Whether several claims may share it.
                          type: boolean
                        attributes:
                          additionalProperties:
                            description: One value, or one list of values, under the name of its type.
                            properties:
                              bool:
                                description: True or false.
                                type: boolean
                              bools:
                                description: Truth values.
                                items:
                                  type: boolean
                                type: array
                              int:
                                description: A number.
                                type: integer
                              ints:
                                description: Numbers.
                                items:
                                  type: integer
                                type: array
                              string:
                                description: A text.
                                type: string
                              strings:
                                description: Texts.
                                items:
                                  type: string
                                type: array
                              version:
                                description: A semantic version.
                                type: string
                              versions:
                                description: Semantic versions.
                                items:
                                  type: string
                                type: array
                            type: object
                          description: Its attributes. A key without a domain is in the driver's.
                          type: object
                        capacity:
                          additionalProperties:
                            type: string
                          description: Its capacities, such as memory, with keys like those of attributes.
                          type: object
                        consumesCounters:
                          description: What it takes of its pool's sharedCounters.
                          items:
                            description: What a device takes from a counter set while it is allocated.
                            properties:
                              counterSet:
                                description: The set's name.
                                type: string
                              counters:
                                additionalProperties:
                                  type: string
                                description: How much it takes of each.
                                type: object
                            required:
                            - counterSet
                            type: object
                          type: array
                        driver:
                          description: The driver that publishes it.
                          type: string
                        missing:
                          description: True for a GPU that the driver once published, and now leaves out.
                          type: boolean
                        name:
                          description: Its name in that pool.
                          type: string
                        pool:
                          description: The pool that it is in.
                          type: string
                        taints:
                          description: Its taints.
                          items:
                            description: A taint that the driver put on a device.
                            properties:
                              effect:
                                description: What it does to claims that do not tolerate it.
                                type: string
                              key:
                                description: The taint's key.
                                type: string
                              value:
                                description: The taint's value.
                                type: string
                            required:
                            - key
                            - effect
                            type: object
                          type: array
                      required:
                      - driver
                      - pool
                      - name
                      type: object
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: Its labels, without the declared ones and ours.
                    type: object
                  shortOf:
                    additionalProperties:
                      type: string
                    description: The extended resources of which it last offered fewer than allocatable
                      has, and how many.
                    type: object
                  taints:
                    description: Its taints, without the declared and the passing ones.
                    items:
                      description: A taint on the machine's Kubernetes Node.
                      properties:
                        effect:
                          description: What it does to pods that do not tolerate it.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The taint's key.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        value:
                          description: The taint's value.
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                      required:
                      - key
                      - effect
                      type: object
                    type: array
                type: object
              labeler:
                description: What the labeler knows of the machine. It outlasts the Node and its ResourceSlices.
                properties:
                  classes:
                    additionalProperties:
                      description: Where a machine stands in one class of devices.
                      properties:
                        partition:
                          description: The machines with this key learn their expected count from each
                            other.
                          type: string
                        source:
                          description: The source that counted its devices. Empty in a class without sources.
                          type: string
                      required:
                      - source
                      - partition
                      type: object
                    description: By the name of the class of devices.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: The labeler's labels.
                    type: object
                  nodeUid:
                    description: The Node that this was taken from. Another Node of the machine is given
                      these labels.
                    type: string
                required:
                - nodeUid
                type: object
              lastClaim:
                description: The slot's latest claim. This outlives the claim itself.
                properties:
                  attempt:
                    description: How many startup Jobs it made.
                    type: integer
                  call:
                    description: What asked for it.
                    type: string
                  finishedAt:
                    description: When it ended.
                    format: date-time
                    type: string
                  group:
                    description: The group that it was asked of.
                    type: string
                  message:
                    description: The same, for people.
                    type: string
                  name:
                    description: The claim's name.
                    type: string
                  phase:
                    description: How far it got.
                    enum:
                    - pending
                    - booting
                    - ready
                    - failed
                    - completed
                    type: string
                  readyAt:
                    description: When the machine went into service.
                    format: date-time
                    type: string
                  reason:
                    description: What it waits for, or how it ended.
                    type: string
                  releasedAt:
                    description: When it was deleted.
                    format: date-time
                    type: string
                  requestedAt:
                    description: When it was made.
                    format: date-time
                    type: string
                required:
                - name
                - phase
                type: object
                x-kubernetes-preserve-unknown-fields: true
              lastShutdownTime:
                description: When it was last confirmed off.
                format: date-time
                type: string
              lastStartupTime:
                description: When the machine last came up.
                format: date-time
                type: string
              lastTransitionTime:
                description: When the phase last changed.
                format: date-time
                type: string
              observedGeneration:
                description: The metadata.generation that this status was computed from.
                type: integer
              phase:
                description: Where the machine is in its life.
                enum:
                - 'off'
                - pending
                - booting
                - ready
                - draining
                type: string
              podWakes:
                additionalProperties:
                  type: integer
                description: How often it was woken for each pod that still waited then, by the start
                  of its uid.
                type: object
              powerState:
                description: on from the kubelet's return until the machine is confirmed off or lost.
                enum:
                - 'on'
                - 'off'
                type: string
              recentActivations:
                description: The times behind activationsLast24H.
                items:
                  format: date-time
                  type: string
                type: array
              refusedShutdowns:
                description: Refused shutdowns in a row.
                type: integer
              savings:
                description: What being asleep on purpose has saved, as an estimate from spec.pricing.
                properties:
                  hours:
                    description: The length of the finished sleeps.
                    type: number
                  kwh:
                    description: The energy that they saved.
                    type: number
                  money:
                    description: The money that they saved.
                    type: number
                  sleep:
                    description: The sleep that is going on, and is not yet in the totals.
                    properties:
                      hourlyRate:
                        description: The slot's hourlyRate since then.
                        type: number
                      since:
                        description: When it began, or last got other rates.
                        format: date-time
                        type: string
                      watts:
                        description: The slot's watts since then.
                        type: number
                    required:
                    - since
                    - hourlyRate
                    type: object
                type: object
              setAside:
                description: The back-off after a failed boot.
                properties:
                  generation:
                    description: The spec that failed. A change of spec ends the back-off.
                    type: integer
                  until:
                    description: When the slot may be woken automatically again.
                    format: date-time
                    type: string
                required:
                - until
                - generation
                type: object
            required:
            - powerState
            - phase
            - health
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'metadata.name becomes a label''s value: keep it to 63 characters'
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
