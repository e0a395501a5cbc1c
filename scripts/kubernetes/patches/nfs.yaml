# This patch gives job.yaml a source on NFS. Both containers mount its claim read-only, at one path.
# See docs/kubernetes.md.
spec:
  template:
    spec:
      initContainers:
        - name: fill
          args: [/mnt/nfs/coco, --cache-size=90G, --min-free=20%]
          volumeMounts:
            - {name: source, mountPath: /mnt/nfs, readOnly: true}
      containers:
        - name: train
          args: [python3, train.py, /mnt/nfs/coco]
          volumeMounts:
            - {name: source, mountPath: /mnt/nfs, readOnly: true}
      volumes:
        - name: source
          persistentVolumeClaim: {claimName: datasets, readOnly: true}
