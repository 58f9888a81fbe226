# Merge this into Argo CD's ConfigMap. It shows a slot or Group as Degraded only when it has a
# fault. A machine that sleeps, wakes or shuts down counts as healthy, so that no sync waits for it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
data:
  resource.customizations.health.infra.homecluster.dev_Node: &check |
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      if condition.type == "Ready" and condition.observedGeneration == obj.metadata.generation then
        local verdict = condition.status == "False" and "Degraded" or "Healthy"
        return {status = verdict, message = condition.message}
      end
    end
    return {status = "Progressing", message = "the operator has not seen this yet"}
  resource.customizations.health.infra.homecluster.dev_Group: *check
