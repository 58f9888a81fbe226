{{- define "homelab.handBack.rights" -}}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  {{- if .Values.global.janitor.enabled }}
  - {apiGroups: [janitor.dgxc.nvidia.com], resources: [rebootnodes, terminatenodes, gpuresets], verbs: [list, patch]}
  {{- end }}
namespace:
  - {apiGroups: [infra.homecluster.dev], resources: [nodeclaims], verbs: [list, patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
    resourceNames: [{{ quote .Values.leaderElection.leaseName }}]
{{- end }}

{{- if .Values.handBack.enabled }}
{{- $name := "homelab-autoscaler-hand-back" }}
{{- $arguments := list "hand-back" (print "--lease-name=" .Values.leaderElection.leaseName) }}
{{- if .Values.global.janitor.enabled }}
{{- $arguments = append $arguments (print "--janitor=" (toJson .Values.janitor.config.controllers.gpuReset.serviceManager)) }}
{{- end }}
{{- include "homelab.account" (list . $name (include "homelab.handBack.rights" .) (include "homelab.hook" (list "post-delete" "PostDelete" -1))) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "homelab.metadata" (list . $name) | nindent 2 }}
  annotations:
    {{- include "homelab.hook" (list "post-delete" "PostDelete" 0) | nindent 4 }}
spec:
  {{- include "homelab.job" (list . $name $arguments) | nindent 2 }}
{{- end }}
