# docs/reference/kubernetes.md is the guide. values.schema.json refuses a key that is not here.

global:
  # Replaces image.registry, for a mirror.
  imageRegistry: ""
  # Names of Secrets. Injected pods use them too, so they must also be in those pods' namespaces.
  imagePullSecrets: []

# No image is published: build and push one first.
image:
  registry: localhost
  repository: kernlight
  # The chart's appVersion unless given.
  tag: ""
  pullPolicy: IfNotPresent

# For every component that has none of its own.
nodeSelector: {}

# Each is generated unless a Secret is named. Agents get the write token, and injected pods a lesser one that is
# made from it. Give each at least 32 random characters.
tokens:
  admin: {existingSecret: "", key: token}
  read: {existingSecret: "", key: token}
  write: {existingSecret: "", key: token}

# Where agents and workloads send, with server.enabled=false.
remote:
  url: ""
  # A Secret whose ca.crt is trusted instead of the usual CAs.
  caSecret: ""
  insecureSkipVerify: false

# Puts the libraries in HOSTPATH/lib on each node, for workloads that mount them. Harmless without a driver.
cudaProfiler:
  enabled: true

# Reads GPUs through the node's NVML, on GKE or under the GPU Operator, with no GPU requested. It makes the agent privileged.
gpuMetrics:
  enabled: false
  interval: 2s

agent:
  enabled: true
  # Metrics, and no profiles.
  metricsOnly: false
  # Holds the spool and the libraries.
  hostPath: /var/lib/kernlight
  # Pod labels to copy to samples, as KEY or KEY=NAME.
  podLabels: []
  # Labels for every sample, such as the cluster's name.
  labels: {}
  # For kernels without BTF: a folder on the nodes that holds RELEASE.btf, as `uname -r` spells it.
  btfFolder: ""
  # Before Linux 5.11, add SYS_RESOURCE.
  capabilities: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, SYSLOG]
  maxUnavailable: 10%
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {cpu: "1", memory: 1Gi}
  nodeSelector: {}
  tolerations:
    - operator: Exists
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}

server:
  enabled: true
  # More than one needs `clickhouse`.
  replicas: 1
  retention: 14d
  persistence:
    # Without a volume, data ends with the pod. With `clickhouse` there is none, and none is needed.
    enabled: true
    # In Gi or Ti. Samples may take a half of it, captures a quarter and symbols an eighth.
    size: 20Gi
    # The cluster's default unless given.
    storageClass: ""
    existingClaim: ""
  service:
    type: ClusterIP
    annotations: {}
  ingress:
    enabled: false
    className: ""
    host: ""
    path: /
    tlsSecret: ""
    # The controller must allow bodies of 17 MiB.
    annotations: {}
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}

# Keeps the data in a ClickHouse that you run: see docs/reference/fleet.md. It needs `cloudStorage` too.
clickhouse:
  # clickhouse://[USER@]HOST:PORT/DATABASE, with the port of its HTTP interface.
  url: ""
  # Its name in remote_servers, to shard and replicate over.
  cluster: ""
  passwordSecret: {name: "", key: password}
  # A Secret whose ca.crt signed its certificate, unless the image's CAs did.
  caSecret: ""
  disableTLS: false

# A Secret with the file of docs/reference/object-storage.md, to keep captures and symbols in a bucket.
cloudStorage:
  secretRef: {name: "", key: storage-config.yaml}

# Sends captures to an OpenTelemetry collector as spans.
otlpMirror:
  endpoint: ""
  # grpc or http; by the port unless given.
  protocol: ""
  disableTLS: false
  # A Secret whose key `headers` has a NAME=VALUE on each line.
  headersSecret: ""

webhook:
  enabled: true
  replicas: 1
  # Also injects for nvidia-nsight-profile=enabled and nvidia-devtools-sidecar-injector=enabled.
  honorNsightLabels: false
  # Besides kube-system and the release's own.
  excludedNamespaces: []
  # Gives injected pods a token that can only take part in captures. With false, name a Secret in injection.tokenSecret.
  shareToken: true
  # Where the API server's calls come from, as the peers of a NetworkPolicy that shuts out all else. Without it, whatever
  # can reach the webhook can get that token. See docs/security.md.
  allowFrom: []
  tls:
    # A kubernetes.io/tls Secret for RELEASE-webhook.NAMESPACE.svc. One is generated unless it is named.
    existingSecret: ""
    # Its CA, in PEM; by default its ca.crt.
    caBundle: ""
  # On the MutatingWebhookConfiguration, such as cert-manager.io/inject-ca-from.
  annotations: {}
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}

# The settings of docs/reference/injection.md: profileArgs, injectionIncludePatterns or injectionMatch, env, logPath,
# containers, preload and tokenSecret.
injection: {}

# For the Prometheus Operator, whose CRD must be installed.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
