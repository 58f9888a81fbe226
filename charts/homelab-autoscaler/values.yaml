# The operator, its Jobs and the power drivers all run from this image.
image:
  repository: homelab-autoscaler
  # By default the chart's appVersion.
  tag: ""
  # Such as sha256:…. It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Such as [{name: registry}].
imagePullSecrets: []

crds:
  # They are upgraded with the chart, and stay when it is removed.
  install: true

# What keeps a machine on. A guard that is off gets no permissions.
guards:
  controlPlane: true
  operator: true
  clusterAutoscaler: true
  longhorn: true
  rookCeph: true
  kured: true

leaderElection:
  leaseName: homelab-autoscaler
  leaseDuration: 15s

# With no call from cluster-autoscaler for this long, each Group gets the condition
# AutoscalerSilent. Keep it at twice cluster-autoscaler's scan-interval, or more.
autoscalerSilentAfter: 2m

operator:
  replicas: 1
  logLevel: info
  logFormat: text
  resources:
    requests: {cpu: 10m, memory: 110Mi}
    limits: {memory: 256Mi}
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  # With every worker asleep, the control plane is all that is left.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  # Each of nodeAffinity, podAffinity and podAntiAffinity replaces the chart's own, which prefer
  # machines that are not slots, and one replica on each.
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1

global:
  labeler:
    # Labels Nodes with their GPU software and device counts. See docs/labeler.md.
    enabled: false
  janitor:
    # Reboots, terminations and GPU resets, and their CRDs. See docs/janitor.md.
    enabled: false
  janitorProvider:
    # Serves the slots to another janitor, such as NVSentinel's.
    enabled: false
  # The GPU Operator runs in DRA mode.
  gpuDraEnabled: false
  gpuHealthMonitor:
    # Watches each node's GPUs, and takes sick machines out of the pool. See docs/gpu-health.md.
    enabled: false
  dcgm:
    # With external-hostengine or embedded-mode, you set each node's DCGM version label.
    # nvml is for cards without DCGM.
    mode: operator-service
    enabled: true
    service: {endpoint: nvidia-dcgm.gpu-operator.svc, port: 5555}
    externalHostengine: {endpoint: localhost, port: 5555}
    embedded: {endpoint: localhost, port: 5555}
  # A module's writes per second, and in one burst. A negative qps lifts the limit.
  qps: 5
  burst: 10
  # The modules log at operator.logLevel, unless `logLevel` is set here.

labeler:
  # `logLevel`, `qps` and `burst` may be set here, and are otherwise those of `global`.
  # The labeler runs in the operator's container, and these are added to operator.resources.
  resources: {}
  assumeDriverInstalled: false
  dcgmAppLabel: nvidia-dcgm,nvidia-dcgm-dra
  driverAppLabel: nvidia-driver-daemonset
  gkeInstallerAppLabel: nvidia-driver-installer
  requireDCGMReadyForBootstrap: true
  kataLabelOverride: ""
  expectedDeviceCounts:
    # A list of `classes` here replaces the built-in ones, gpu and nic.
    enabled: true

webhook:
  enabled: true

tls:
  # How long a certificate is good for, in hours. It is renewed after two thirds of that.
  validity: 8760h
  # When to renew what is due, and to restart cluster-autoscaler if its certificate has changed.
  schedule: "17 4 * * *"
  certManager:
    enabled: false

clusterAutoscaler:
  enabled: true
  image:
    repository: registry.k8s.io/autoscaling/cluster-autoscaler
    # By default the release for the cluster's minor version.
    tag: ""
  # Without the dashes. Add any of its flags; null drops one.
  flags:
    node-info-cache-expire-time: 1s
    expander: price
    enforce-node-group-min-size: true
    ignore-daemonsets-utilization: true
    initial-node-group-backoff-duration: 30s
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  # With `enabled: false`, name your own. It is given the client certificate in its namespace,
  # and is restarted when that is renewed.
  external:
    namespace: ""
    deployment: ""

handBack:
  # When the chart is removed, take our marks off the Nodes and our finalizers off the claims.
  enabled: true

networkPolicy:
  # Lets only cluster-autoscaler reach gRPC.
  enabled: false
  # More NetworkPolicy peers that may call gRPC.
  grpcFrom: []
  # The peers that may read the metrics. Empty lets everyone.
  metricsFrom: []

monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  # A PrometheusRule with files/alerts.yaml. Its Homelab…Asleep alerts only serve to inhibit
  # others: route them to nobody, as samples/monitoring does.
  rules:
    enabled: false
    labels: {}
  # A ConfigMap with files/dashboard.json, for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

janitor:
  # It runs in the operator's container. These are added to operator.resources, a `replicaCount`
  # here is a floor for operator.replicas, and a `logLevel` wins over that of `global`.
  resources: {}
  config:
    # Each controller may have a `timeout` of its own.
    timeout: 25m
    manualMode: false
    # The port of the operator's probes.
    httpPort: 8081
    # HOST:PORT of an outside provider. Empty makes the slots the provider.
    cspProviderHost: ""
    cspProvider:
      tls:
        enabled: true
        caSecretName: janitor-provider-grpc-cert
        insecure: false
      auth:
        enabled: true
        audience: nvsentinel-csp-provider
        expirationSeconds: 3600
    nodes:
      # Label selectors.
      exclusions: []
    controllers:
      rebootNode:
        enabled: true
      terminateNode:
        enabled: true
      gpuReset:
        enabled: true
        serviceManager:
          # A `spec` here describes another manager.
          name: gpu-operator
        resetJob:
          writeSysLogEvent: true
          runtimeClassName: nvidia
          hostDriverRootPath: /run/nvidia/driver
          driverRoot: /run/nvidia/driver
          # By default the operator's.
          image:
            repository: ""
            tag: ""
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: 100m, memory: 128Mi}
  ttl:
    enabled: true
    defaultTTL: 336h
  webhook:
    port: 9443
    # cert-manager here is the same as tls.certManager.enabled.
    certProvider: ""
    # With cert-manager, a ClusterIssuer for the webhook's certificate.
    certIssuer: ""
  metrics:
    tls:
      enabled: false
      certDir: /tmp/k8s-metrics-server/metrics-certs
      # With no issuer and no cert-manager, the metrics use the chart's own server certificate.
      issuerName: ""
      issuerKind: Issuer
      issuerGroup: ""
      duration: 2160h
      renewBefore: 720h
      organization: ""

janitorProvider:
  port: 50052
  audiences: [nvsentinel-csp-provider]
  # Who may call, as NAMESPACE/NAME.
  serviceAccounts: [nvsentinel/janitor]

gpu-health-monitor:
  verbose: "False"
  dcgm:
    # `probeDeadlineSeconds` is three times this, unless you set it. 0 turns the watchdog off.
    pollIntervalSeconds: 15
    probeStoreOnly: true
  dcgmHealthCheck:
    imexMonitoringEnabled: false
    suppressedErrorCodes:
      - DCGM_FR_CLOCK_THROTTLE_POWER
      - DCGM_FR_CLOCKS_EVENT_POWER
      - DCGM_FR_CLOCK_THROTTLE_THERMAL
      - DCGM_FR_CLOCKS_EVENT_THERMAL
    # Such as {DCGM_FR_NVLINK_DOWN: 2}.
    minConsecutivePolls: {}
    connectivityFailureEscalationThreshold: 0
  dcgmFieldsMonitoring:
    gpuPowerBrakeMonitoringEnabled: false
    gpuPowerBrakeStoreOnly: true
    gpuPowerBrakeMinConsecutivePolls: 3
    gpuTempLimitMonitoringEnabled: true
    gpuTempLimitStoreOnly: true
    gpuTempLimitMinConsecutivePolls: 3
    gpuTempLimitSlowdownMargin: -2
  dcgmConnectivity:
    startupGate: {enabled: false, retryIntervalSeconds: 5, connectTimeoutSeconds: 10}
    runtimeDebounce: {failureThreshold: 1, successThreshold: 1}
  # Turns a recommended action into a GPUReset or a RebootNode. It needs the janitor.
  remediation:
    enabled: false
    # For each slot, within the window.
    maxAttempts: 2
    window: 24h
  # Where the monitor gets DCGM's library and bindings. Best the images that your DCGM runs.
  dcgmImages:
    3.x: nvcr.io/nvidia/cloud-native/dcgm:3.3.9-1-ubuntu22.04
    4.x: nvcr.io/nvidia/cloud-native/dcgm:4.2.3-1-ubuntu22.04
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {cpu: 500m, memory: 512Mi}
  runtimeClassName: ""
  useHostNetworking: false
  # For /healthz and /metrics.
  port: 2112
  # The restart must leave the watchdog 15s after its deadline.
  livenessProbe: {periodSeconds: 30, failureThreshold: 3}
  priorityClassName: system-node-critical
  # Added to the DCGM version label. In the mode nvml it replaces nvidia.com/gpu.present=true.
  nodeSelector: {}
  # Not NoExecute, so that the pod leaves a machine that sleeps.
  tolerations:
    - {operator: Exists, effect: NoSchedule}
  additionalVolumeMounts: []
  additionalHostVolumes: []
