# Merge this into your Alertmanager configuration. A sleeping machine then raises no alert, and one
# that crashed still does. The four Homelab…Asleep alerts come from the chart's rules, and exist
# only to inhibit others. `you` stands for your own receiver.
route:
  receiver: you
  routes:
    # Keep this route first, so that no other route sends those four alerts to you.
    - matchers: ['alertname =~ "Homelab.+Asleep"']
      receiver: "null"

receivers:
  - name: you
  - name: "null"

# `equal` also matches when both alerts lack a label. Each rule therefore requires its target to
# have the label that matters, such as `node`. `cluster` has an effect only if it is an external
# label.
inhibit_rules:
  - source_matchers: [alertname = HomelabNodeAsleep]
    target_matchers:
      - alertname =~ "KubeNodeNotReady|KubeNodeUnreachable|KubeNodeReadinessFlapping|KubeletInstanceUnreachable"
      - node =~ ".+"
    equal: [cluster, node]
  - source_matchers: [alertname = HomelabPodAsleep]
    target_matchers: ['alertname =~ "KubePodNotReady|KubeContainerWaiting"', 'pod =~ ".+"']
    equal: [cluster, namespace, pod]
  - source_matchers: [alertname = HomelabTargetsAsleep]
    target_matchers: [alertname = TargetDown, 'job =~ ".+"']
    equal: [cluster, namespace, service, job]
  - source_matchers: [alertname = HomelabDaemonSetAsleep]
    target_matchers: [alertname = KubeDaemonSetRolloutStuck, 'daemonset =~ ".+"']
    equal: [cluster, namespace, daemonset]
