{{- if .Values.agent.enabled }}
{{- $agent := list $ "agent" }}
{{- $hasAppArmorField := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- if not $hasAppArmorField }}
{{- $_ := set .Values.agent.podAnnotations "container.apparmor.security.beta.kubernetes.io/agent" "unconfined" }}
{{- end }}
{{- $name := printf "%s-agent" (include "kernlight.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kernlight.metadata" $agent | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kernlight.clusterName" . }}.agent
rules:
  - {apiGroups: [""], resources: [pods], verbs: [watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "kernlight.clusterName" . }}.agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "kernlight.clusterName" . }}.agent}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
# An injected pod asks here whether its own node has an agent.
apiVersion: v1
kind: Service
metadata:
  {{- include "kernlight.metadata" $agent | nindent 2 }}
spec:
  internalTrafficPolicy: Local
  selector:
    {{- include "kernlight.selector" $agent | nindent 4 }}
  ports:
    - {name: http, port: 7071, targetPort: http}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "kernlight.metadata" $agent | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kernlight.selector" $agent | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.agent.maxUnavailable }}
  template:
    metadata:
      {{- include "kernlight.podMetadata" $agent | nindent 6 }}
    spec:
      {{- include "kernlight.pod" $agent | nindent 6 }}
      serviceAccountName: {{ $name }}
      hostPID: true
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
        # The runtimes' default policies forbid reading another container's processes.
        seLinuxOptions: {type: spc_t}
        {{- if $hasAppArmorField }}
        appArmorProfile: {type: Unconfined}
        {{- end }}
      {{- if .Values.cudaProfiler.enabled }}
      initContainers:
        - name: library
          {{- include "kernlight.container" $agent | nindent 10 }}
          {{- include "kernlight.restrictedContainer" . | nindent 10 }}
          args: [extract, --libraries-only, /var/lib/kernlight/lib]
          volumeMounts:
            - {name: host, mountPath: /var/lib/kernlight}
      {{- end }}
      containers:
        - name: agent
          {{- include "kernlight.container" $agent | nindent 10 }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if .Values.gpuMetrics.enabled }}
            # Nothing less opens devices that the pod has not requested.
            privileged: true
            {{- end }}
            capabilities:
              drop: [ALL]
              add: {{ toJson .Values.agent.capabilities }}
          args:
            - agent
            - {{ printf "--server=%s" (include "kernlight.serverUrl" .) | quote }}
            - --token-file=/etc/kernlight/write-token
            - --http-address=:7071
            {{- if .Values.gpuMetrics.enabled }}
            - --nvml-auto-scan
            - --collection-interval={{ .Values.gpuMetrics.interval }}
            {{- else }}
            - --gpu-metrics=false
            {{- end }}
            {{- if .Values.agent.metricsOnly }}
            - --metrics-only
            {{- end }}
            {{- if .Values.agent.btfFolder }}
            - --btf=/btf
            {{- end }}
            {{- with include "kernlight.remoteArgs" . }}{{ trim . | nindent 12 }}{{ end }}
            {{- range .Values.agent.podLabels }}
            - {{ printf "--pod-label=%s" . | quote }}
            {{- end }}
            {{- range $key, $value := .Values.agent.labels }}
            - {{ printf "--label=%s=%s" $key $value | quote }}
            {{- end }}
            {{- range .Values.agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: KERNLIGHT_NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- with .Values.agent.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: 7071}
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthy, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          volumeMounts:
            - {name: host, mountPath: /var/lib/kernlight}
            - {name: secrets, mountPath: /etc/kernlight, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.agent.btfFolder }}
            - {name: btf, mountPath: /btf, readOnly: true}
            {{- end }}
      volumes:
        {{- with .Values.agent.btfFolder }}
        - name: btf
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
        {{- end }}
        - name: host
          hostPath: {path: {{ .Values.agent.hostPath | quote }}, type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
        - name: secrets
          projected:
            sources:
              {{- include "kernlight.tokenSource" (list $ "write") | nindent 14 }}
              {{- with include "kernlight.remoteSources" . }}{{ trim . | nindent 14 }}{{ end }}
{{- end }}
