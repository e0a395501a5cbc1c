# A training Job with a cache of its own. It meets the "restricted" Pod Security Standard.
# See docs/kubernetes.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # This makes the pause container process 1. A fill can then be ended by SIGTERM, and the pause
      # container reaps the agents, which are the processes that fetch uncached files.
      shareProcessNamespace: true
      securityContext:
        # Any user will do, as long as both containers run as the same one. Do not add fsGroup,
        # because the kubelet would change the group and mode of every file on a writable claim.
        runAsUser: 7457
        runAsGroup: 7457
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}

      initContainers:
        - name: fill
          image: larder
          command:
            - sh
            - -ec
            - |
              cp -R /opt/larder/bin /opt/larder/lib /larder
              exec larder fill "$@"
            - fill
          # Keep --cache-size below the volume's sizeLimit, and --min-free above the free space at
          # which the kubelet evicts pods.
          args: [s3://bucket/coco, /data/coco, --cache-size=90G, --min-free=20%]
          env:
            - {name: LARDER_CACHE, value: /cache}
          envFrom:
            - secretRef: {name: larder-source, optional: true}
          volumeMounts:
            - {name: larder, mountPath: /larder}
            - {name: cache, mountPath: /cache}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true

      containers:
        - name: train
          image: train
          command: [/larder/bin/larder, run, --report, --]
          args: [python3, train.py, /data/coco]
          env:
            - {name: LARDER_CACHE, value: /cache}
          # The job needs the source's credentials to fetch the files that did not fit.
          envFrom:
            - secretRef: {name: larder-source, optional: true}
          volumeMounts:
            - {name: larder, mountPath: /larder, readOnly: true}
            - {name: cache, mountPath: /cache}
          resources:
            requests: {cpu: "1", memory: 1Gi, ephemeral-storage: 100Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}

      volumes:
        - name: larder
          emptyDir: {}
        - name: cache
          emptyDir: {sizeLimit: 100Gi}
