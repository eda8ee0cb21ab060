# Dedicated storage nodes with two disks each, a second namespace, two queues, tenants and backups.
apiVersion: howdah.dev/v1alpha1
kind: HadoopCluster
metadata:
  name: lake
spec:
  version: 0.2.0
  topology:
    rackLabels: [topology.kubernetes.io/zone, example.com/rack]
  journalNodes:
    replicas: 5
    storage: {size: 10Gi, storageClassName: ssd}
  nameNodes:
    storage: {size: 100Gi, storageClassName: ssd}
    resources:
      requests: {cpu: 4, memory: 16Gi}
  core:
    replicas: 12
    nodeSelector: {example.com/pool: storage}
    tolerations: [{key: example.com/storage, operator: Exists}]
    volumes:
      - {hostPath: /var/lib/howdah/disk1, reserved: 10%}
      - {hostPath: /var/lib/howdah/disk2, reserved: 200Gi}
    capacity: {cpu: 14, memory: 56Gi}
    podTemplate:
      spec:
        priorityClassName: storage
  hdfs:
    trash: 72h
    namespaces: [{name: logs, mountPath: /logs}]
  yarn:
    queues:
      - {name: etl, share: 70, ordering: Fair, users: [etl]}
      - {name: adhoc, share: 20, max: 50}
  security:
    clientNamespaces: [analytics]
    users: [{serviceAccount: pipelines/nightly, name: etl, groups: [analysts]}]
  backup: {schedule: "0 * * * *", destination: "s3://example/lake", secretName: backup-keys}
  clientConfig:
    mapred-site: {mapreduce.map.memory.mb: "2048"}
