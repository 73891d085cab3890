{{- if .Values.server.enabled }}
{{- $server := list $ "server" }}
{{- $name := include "kernlight.name" . }}
{{- $volume := .Values.server.persistence }}
{{- $ingress := .Values.server.ingress }}
{{- $store := .Values.clickhouse }}
{{- $hasVolume := and $volume.enabled (not $store.url) }}
{{- $makesVolume := and $hasVolume (not $volume.existingClaim) }}
{{- $isSeveral := gt (int .Values.server.replicas) 1 }}
{{- if and $isSeveral (not $store.url) }}
{{- fail "a data folder takes one server: set clickhouse.url, or server.replicas=1" }}
{{- end }}
{{- if and $store.url (not .Values.cloudStorage.secretRef.name) }}
{{- fail "with clickhouse.url a server has no volume for captures and symbols: set cloudStorage.secretRef.name" }}
{{- end }}
{{- if $makesVolume }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "kernlight.metadata" $server | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $volume.size | quote }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "kernlight.metadata" $server | nindent 2 }}
  annotations:
    {{- /* For `kernlight autoconfigure`. */}}
    kernlight/admin-token: {{ printf "%s/%s" (include "kernlight.tokenSecret" (list $ "admin")) .Values.tokens.admin.key | quote }}
    {{- with .Values.server.service.annotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  type: {{ .Values.server.service.type }}
  selector:
    {{- include "kernlight.selector" $server | nindent 4 }}
  ports:
    - {name: http, port: 7070, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kernlight.metadata" $server | nindent 2 }}
spec:
  replicas: {{ .Values.server.replicas }}
  {{- if $store.url }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- else }}
  # A data folder takes one server at a time. Agents spool meanwhile.
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      {{- include "kernlight.selector" $server | nindent 6 }}
  template:
    metadata:
      {{- include "kernlight.podMetadata" $server | nindent 6 }}
    spec:
      {{- include "kernlight.pod" $server | nindent 6 }}
      {{- include "kernlight.restrictedPod" . | nindent 6 }}
      automountServiceAccountToken: false
      {{- if $isSeveral }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "kernlight.selector" $server | nindent 14 }}
      {{- end }}
      containers:
        - name: server
          {{- include "kernlight.container" $server | nindent 10 }}
          {{- include "kernlight.restrictedContainer" . | nindent 10 }}
          args:
            - server
            - --listen=:7070
            - --data-dir=/data/server
            - --token-file=/etc/kernlight/admin-token
            - --read-token-file=/etc/kernlight/read-token
            - --write-token-file=/etc/kernlight/write-token
            - {{ printf "--retention=%s" .Values.server.retention | quote }}
            {{- /* So that the volume never fills: old data gives way instead. */}}
            {{- if $makesVolume }}
            {{- $mib := mul (regexFind "^[0-9]+" $volume.size) (ternary 1048576 1024 (hasSuffix "Ti" $volume.size)) }}
            - --retention-size={{ div $mib 2 }}MiB
            {{- if not .Values.cloudStorage.secretRef.name }}
            - --capture-retention-size={{ div $mib 4 }}MiB
            - --symbols-retention-size={{ div $mib 8 }}MiB
            {{- end }}
            {{- end }}
            {{- if and $ingress.enabled (ne $ingress.path "/") }}
            - {{ printf "--base-path=%s" $ingress.path | quote }}
            {{- end }}
            {{- if .Values.cloudStorage.secretRef.name }}
            - --storage-config=/etc/kernlight/storage-config.yaml
            {{- end }}
            {{- if $store.url }}
            - {{ printf "--store=%s" $store.url | quote }}
            {{- with $store.cluster }}
            - {{ printf "--store-cluster=%s" . | quote }}
            {{- end }}
            {{- if $store.passwordSecret.name }}
            - --store-password-file=/etc/kernlight/store-password
            {{- end }}
            {{- if $store.caSecret }}
            - --store-ca-file=/etc/kernlight/store-ca.crt
            {{- end }}
            {{- if $store.disableTLS }}
            - --store-disable-tls
            {{- end }}
            {{- end }}
            {{- with .Values.otlpMirror }}
            {{- if .endpoint }}
            - {{ printf "--mirror-endpoint=%s" .endpoint | quote }}
            {{- with .protocol }}
            - --mirror-protocol={{ . }}
            {{- end }}
            {{- if .disableTLS }}
            - --mirror-disable-tls
            {{- end }}
            {{- if .headersSecret }}
            - --mirror-headers-file=/etc/kernlight/mirror-headers
            {{- end }}
            {{- end }}
            {{- end }}
            {{- range .Values.server.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.server.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 7070}
          # Long enough to migrate a large store.
          startupProbe:
            httpGet: {path: /healthy, port: http}
            periodSeconds: 1
            failureThreshold: 3600
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthy, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /etc/kernlight, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          {{- if $hasVolume }}
          persistentVolumeClaim: {claimName: {{ $volume.existingClaim | default $name | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
        - name: secrets
          projected:
            sources:
              {{- range list "admin" "read" "write" }}
              {{- include "kernlight.tokenSource" (list $ .) | nindent 14 }}
              {{- end }}
              {{- with .Values.cloudStorage.secretRef.name }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: {{ $.Values.cloudStorage.secretRef.key | quote }}, path: storage-config.yaml}]
              {{- end }}
              {{- if and $store.url $store.passwordSecret.name }}
              - secret:
                  name: {{ quote $store.passwordSecret.name }}
                  items: [{key: {{ quote $store.passwordSecret.key }}, path: store-password}]
              {{- end }}
              {{- if and $store.url $store.caSecret }}
              - secret:
                  name: {{ quote $store.caSecret }}
                  items: [{key: ca.crt, path: store-ca.crt}]
              {{- end }}
              {{- with .Values.otlpMirror.headersSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: headers, path: mirror-headers}]
              {{- end }}
{{- if $isSeveral }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "kernlight.metadata" $server | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "kernlight.selector" $server | nindent 6 }}
{{- end }}
{{- if $ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "kernlight.metadata" $server | nindent 2 }}
  {{- with $ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - {secretName: {{ quote . }}, hosts: [{{ quote $ingress.host }}]}
  {{- end }}
  rules:
    - host: {{ required "an Ingress needs a name: set server.ingress.host" $ingress.host | quote }}
      http:
        paths:
          - path: {{ quote $ingress.path }}
            pathType: Prefix
            backend: {service: {name: {{ $name }}, port: {name: http}}}
{{- end }}
{{- end }}
