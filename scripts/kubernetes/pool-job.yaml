# A training Job that reads through the pool of pool.yaml, in the same namespace.
# See docs/kubernetes.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: train-pooled
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      nodeSelector:
        larder/pool: "true"
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      # This makes the pause container process 1. The init container can then be ended by SIGTERM,
      # and the pause container reaps the agents, which are the processes that fetch uncached files.
      shareProcessNamespace: true
      securityContext:
        # The job runs as the pool's user, who owns the cache.
        runAsUser: 7457
        runAsGroup: 7457
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}

      initContainers:
        - name: wait
          image: larder
          command:
            - sh
            - -ec
            - |
              cp -R /opt/larder/bin /opt/larder/lib /larder
              echo "waiting for this node's partition of $PREFIX"
              until test -e /var/lib/larder/filled && larder status "$PREFIX"; do sleep 2; done
          envFrom:
            - configMapRef: {name: larder-pool}
          volumeMounts:
            - {name: larder, mountPath: /larder}
            - {name: node, mountPath: /var/lib/larder, readOnly: true}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true

      containers:
        - name: train
          image: train
          command: [/larder/bin/larder, run, --report, --]
          args: [python3, train.py, $(PREFIX)]
          # The job needs the token to fetch a file from the node that owns it, and the source's
          # credentials in case that node fails.
          env:
            - name: LARDER_TOKEN
              valueFrom:
                secretKeyRef: {name: larder-token, key: token}
          envFrom:
            - configMapRef: {name: larder-pool}
            - secretRef: {name: larder-source, optional: true}
          volumeMounts:
            - {name: larder, mountPath: /larder, readOnly: true}
            - {name: node, mountPath: /var/lib/larder}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}

      volumes:
        - name: larder
          emptyDir: {}
        - name: node
          hostPath: {path: /var/lib/larder, type: DirectoryOrCreate}
