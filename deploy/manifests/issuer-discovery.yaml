# Generated from deploy/chart by deploy/generate.sh. DO NOT EDIT.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "issuer-discovery"
  namespace: "issuer-discovery"
  labels:
    app.kubernetes.io/instance: issuer-discovery
    app.kubernetes.io/name: issuer-discovery
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: "issuer-discovery"
      app.kubernetes.io/instance: "issuer-discovery"
      app.kubernetes.io/component: server
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "issuer-discovery"
  namespace: "issuer-discovery"
  labels:
    app.kubernetes.io/instance: issuer-discovery
    app.kubernetes.io/name: issuer-discovery
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "issuer-discovery"
  namespace: "issuer-discovery"
  labels:
    app.kubernetes.io/instance: issuer-discovery
    app.kubernetes.io/name: issuer-discovery
data:
  revoked-keys: |
    # Key IDs to withdraw, one a line.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: issuer-discovery:issuer-discovery:reviews
  labels:
    app.kubernetes.io/instance: issuer-discovery
    app.kubernetes.io/name: issuer-discovery
rules:
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: issuer-discovery:issuer-discovery:reviews
  labels:
    app.kubernetes.io/instance: issuer-discovery
    app.kubernetes.io/name: issuer-discovery
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "issuer-discovery:issuer-discovery:reviews"}
subjects:
- {"kind":"ServiceAccount","name":"issuer-discovery","namespace":"issuer-discovery"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "issuer-discovery-state"
  namespace: "issuer-discovery"
  labels:
    app.kubernetes.io/instance: issuer-discovery
    app.kubernetes.io/name: issuer-discovery
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "issuer-discovery-state"
  namespace: "issuer-discovery"
  labels:
    app.kubernetes.io/instance: issuer-discovery
    app.kubernetes.io/name: issuer-discovery
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: issuer-discovery-state}
subjects:
- {"kind":"ServiceAccount","name":"issuer-discovery","namespace":"issuer-discovery"}
---
apiVersion: v1
kind: Service
metadata:
  name: "issuer-discovery"
  namespace: "issuer-discovery"
  labels:
    app.kubernetes.io/instance: issuer-discovery
    app.kubernetes.io/name: issuer-discovery
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: "issuer-discovery"
    app.kubernetes.io/instance: "issuer-discovery"
    app.kubernetes.io/component: server
  ports:
  - {name: https, appProtocol: https, port: 443, targetPort: documents}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "issuer-discovery"
  namespace: "issuer-discovery"
  labels:
    app.kubernetes.io/instance: issuer-discovery
    app.kubernetes.io/name: issuer-discovery
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/component: server
      app.kubernetes.io/instance: issuer-discovery
      app.kubernetes.io/name: issuer-discovery
  template:
    metadata:
      labels:
        app.kubernetes.io/component: server
        app.kubernetes.io/instance: issuer-discovery
        app.kubernetes.io/name: issuer-discovery
    spec:
      serviceAccountName: "issuer-discovery"
      terminationGracePeriodSeconds: 35
      enableServiceLinks: false
      automountServiceAccountToken: true
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: server
            app.kubernetes.io/instance: issuer-discovery
            app.kubernetes.io/name: issuer-discovery
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      containers:
      - name: server
        image: "localhost/issuer-discovery:v0.3.0"
        imagePullPolicy: IfNotPresent
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 20m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        args:
        - serve
        - --listen-address=:8443
        - --authorization-mode=RBAC
        - --shutdown-delay=5s
        - --max-connections=2048
        - --tls-cert-file=/etc/issuer-discovery/tls/tls.crt
        - --tls-private-key-file=/etc/issuer-discovery/tls/tls.key
        - "--service-account-jwks-uri=https://issuer-discovery.issuer-discovery.svc/openid/v1/jwks"
        - --admin-address=:8081
        - --log-format=text
        - --refresh-interval=10s
        - --cache-max-age=5m
        - --state-namespace=issuer-discovery
        - --state-dir=/var/lib/issuer-discovery
        - --revoked-keys-file=/etc/issuer-discovery/config/revoked-keys
        - --from-apiserver
        env:
        - name: GOMEMLIMIT
          value: 768MiB
        ports:
        - {name: documents, containerPort: 8443}
        - {name: admin, containerPort: 8081}
        readinessProbe:
          httpGet: {path: /readyz, port: admin}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /livez, port: admin}
          timeoutSeconds: 5
          failureThreshold: 6
        volumeMounts:
        - {name: config, mountPath: /etc/issuer-discovery/config, readOnly: true}
        - {name: tls, mountPath: /etc/issuer-discovery/tls, readOnly: true}
        - {name: state, mountPath: /var/lib/issuer-discovery}
      volumes:
      - name: config
        configMap: {name: "issuer-discovery"}
      - name: tls
        secret: {secretName: "issuer-discovery-tls"}
      - name: state
        emptyDir: {}
