# A pool that divides one dataset among the disks of the nodes with the label larder/pool=true.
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
  # Larder must leave over 15% of the disk free, or by default the kubelet starts to evict pods.
  LARDER_MIN_FREE: 20%
---
# The addresses of this headless Service tell each node which nodes are in the pool.
apiVersion: v1
kind: Service
metadata:
  name: larder-pool
spec:
  clusterIP: None
  # A pod becomes ready once it has cached its partition. To work out that partition, it needs the
  # addresses of all the pods, including those that are not ready.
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
      # A node's partition depends on its address. Pod addresses change at each rollout, which would
      # repartition the dataset and fetch most of it again. So the pods use the nodes' addresses.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      securityContext:
        # The training pods must run as this same user.
        runAsUser: 7457
        runAsGroup: 7457
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}

      initContainers:
        # The kubelet creates a hostPath that belongs to root, and fsGroup does not apply to it.
        # This container gives the directory to the pool's user. You can leave the container out if
        # that user already owns the directory on every node.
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
          # Peers request only cached files, so the server needs no credentials for the source.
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
          # Choose a path on the node's fastest disk, and use the same path in pool-job.yaml.
          hostPath: {path: /var/lib/larder, type: DirectoryOrCreate}
