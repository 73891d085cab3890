# Kernlight's agents, for Kubernetes 1.30 or later, made from the chart by ./render. Fill in IMAGE, SERVER (a URL) and TOKEN
# (one that may write), as with `envsubst < kernlight.yaml | kubectl apply -f -`. A server does that at /api/manifests.yaml.

apiVersion: v1
kind: Namespace
metadata:
  name: kernlight
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: Secret
metadata:
  name: kernlight-write-token
  namespace: kernlight
stringData:
  token: "${TOKEN}"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kernlight-agent
  namespace: "kernlight"
  labels:
    app.kubernetes.io/name: kernlight
    app.kubernetes.io/instance: "kernlight"
    app.kubernetes.io/component: agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kernlight.kernlight.agent
rules:
  - {apiGroups: [""], resources: [pods], verbs: [watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kernlight.kernlight.agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kernlight.kernlight.agent}
subjects:
  - {kind: ServiceAccount, name: kernlight-agent, namespace: "kernlight"}
---
# An injected pod asks here whether its own node has an agent.
apiVersion: v1
kind: Service
metadata:
  name: kernlight-agent
  namespace: "kernlight"
  labels:
    app.kubernetes.io/name: kernlight
    app.kubernetes.io/instance: "kernlight"
    app.kubernetes.io/component: agent
spec:
  internalTrafficPolicy: Local
  selector:
    app.kubernetes.io/name: kernlight
    app.kubernetes.io/instance: "kernlight"
    app.kubernetes.io/component: agent
  ports:
    - {name: http, port: 7071, targetPort: http}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kernlight-agent
  namespace: "kernlight"
  labels:
    app.kubernetes.io/name: kernlight
    app.kubernetes.io/instance: "kernlight"
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kernlight
      app.kubernetes.io/instance: "kernlight"
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kernlight
        app.kubernetes.io/instance: "kernlight"
        app.kubernetes.io/component: agent
    spec:
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      serviceAccountName: kernlight-agent
      hostPID: true
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
        # The runtimes' default policies forbid reading another container's processes.
        seLinuxOptions: {type: spc_t}
        appArmorProfile: {type: Unconfined}
      initContainers:
        - name: library
          image: "${IMAGE}"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              cpu: "1"
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          args: [extract, --libraries-only, /var/lib/kernlight/lib]
          volumeMounts:
            - {name: host, mountPath: /var/lib/kernlight}
      containers:
        - name: agent
          image: "${IMAGE}"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              cpu: "1"
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: ["SYS_ADMIN","SYS_PTRACE","DAC_READ_SEARCH","SYSLOG"]
          args:
            - agent
            - "--server=${SERVER}"
            - --token-file=/etc/kernlight/write-token
            - --http-address=:7071
            - --gpu-metrics=false
          env:
            - name: KERNLIGHT_NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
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
      volumes:
        - name: host
          hostPath: {path: "/var/lib/kernlight", type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
        - name: secrets
          projected:
            sources:
              - secret:
                  name: "kernlight-write-token"
                  items:
                    - key: "token"
                      path: write-token
