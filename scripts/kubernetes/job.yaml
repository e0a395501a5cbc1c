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
      # The pause container becomes process 1. So SIGTERM ends a fill, and the agents that fetch
      # misses are reaped.
      shareProcessNamespace: true
      securityContext:
        # Any user will do, if both containers have the same. Do not add fsGroup: the kubelet
        # would change the group and mode of every file on a claim that can be written.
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
          # Below the volume's limit, and above the free space at which the kubelet evicts pods.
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
          # What did not fit is fetched from here.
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
