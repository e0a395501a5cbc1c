# One dataset, pooled over the disks of the nodes that have the label larder/pool=true.
# See docs/kubernetes.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: larder-pool
data:
  SOURCE: s3://bucket/laion
  PREFIX: /data/laion
  SETTLE_SECONDS: "60"
  RELIST_SECONDS: "3600"
  LARDER_CACHE: /var/lib/larder/cache
  # By default, the kubelet starts to evict pods when 15% of its disk is free.
  LARDER_MIN_FREE: 20%
---
# Its addresses are the members.
apiVersion: v1
kind: Service
metadata:
  name: larder-pool
spec:
  clusterIP: None
  # A pod is ready once it has its share, and needs all the members to know what that is.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: larder-pool
  ports:
    - {name: larder, port: 7457, targetPort: larder}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: larder-pool
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: larder-pool
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: larder-pool
    spec:
      nodeSelector:
        larder/pool: "true"
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      # A member's share follows from its address. With pod addresses, each rollout would deal the
      # dataset out anew, and fetch most of it again.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      securityContext:
        # The training pods must have the same user.
        runAsUser: 7457
        runAsGroup: 7457
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}

      initContainers:
        # The kubelet makes a hostPath for root, and fsGroup does not apply to one. Leave this out
        # if the nodes come with a directory that belongs to the user.
        - name: own
          image: larder
          command: [chown, "7457:7457", /var/lib/larder]
          volumeMounts:
            - {name: node, mountPath: /var/lib/larder}
          securityContext:
            runAsUser: 0
            runAsNonRoot: false
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN]}
            readOnlyRootFilesystem: true

      containers:
        - name: serve
          image: larder
          command: [larder, serve, --listen=$(NODE_IP)]
          ports:
            - {name: larder, containerPort: 7457}
          env:
            - name: NODE_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: LARDER_TOKEN
              valueFrom:
                secretKeyRef: {name: larder-token, key: token}
          # A peer asks only for what is cached, so this needs no credentials for the source.
          envFrom:
            - configMapRef: {name: larder-pool}
          volumeMounts:
            - {name: node, mountPath: /var/lib/larder}
          readinessProbe:
            httpGet: {path: /healthz, port: larder}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: larder}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true

        - name: fill
          image: larder
          command: [larder-refill, /var/lib/larder/filled]
          args: [$(SOURCE), $(PREFIX)]
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: LARDER_PEERS
              value: larder-pool.$(NAMESPACE).svc:7457
            - name: LARDER_NODE
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: LARDER_TOKEN
              valueFrom:
                secretKeyRef: {name: larder-token, key: token}
          envFrom:
            - configMapRef: {name: larder-pool}
            - secretRef: {name: larder-source, optional: true}
          volumeMounts:
            - {name: node, mountPath: /var/lib/larder}
          readinessProbe:
            exec:
              command: [test, -e, /var/lib/larder/filled]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true

      volumes:
        - name: node
          # On the node's fastest disk, and the same in pool-job.yaml.
          hostPath: {path: /var/lib/larder, type: DirectoryOrCreate}
