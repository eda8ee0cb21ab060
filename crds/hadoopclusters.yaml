# Made by `cargo xtask crds` from operator/api.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: hadoopclusters.howdah.dev
spec:
  group: howdah.dev
  names:
    categories:
    - howdah
    kind: HadoopCluster
    plural: hadoopclusters
    shortNames:
    - hadoop
    singular: hadoopcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Degraded')].status
      name: Degraded
      type: string
    - jsonPath: .spec.core.replicas
      name: Core
      type: integer
    - jsonPath: .status.hdfs.liveDataNodes
      name: DataNodes
      type: integer
    - jsonPath: .status.hdfs.used
      name: Used
      type: string
    - jsonPath: .status.hdfs.capacity
      name: Capacity
      type: string
    - jsonPath: .status.authentication
      name: Auth
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.waitingFor[0]
      name: Waiting for
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A highly available, rack-aware HDFS and YARN cluster.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
            type: object
          spec:
            description: What the cluster should be. Every field has a default.
            properties:
              backup:
                default: {}
                description: "Copies of HDFS's metadata: names, permissions and the lists of blocks, but not the blocks."
                properties:
                  destination:
                    description: >-
                      s3://BUCKET/FOLDER, or volume://CLAIM/FOLDER for a ReadWriteMany
                      PersistentVolumeClaim.
                    maxLength: 512
                    pattern: ^(s3|volume)://[a-z0-9][-.a-z0-9]*(/[A-Za-z0-9_][-.:=A-Za-z0-9_]*)*/?$
                    type: string
                  keep:
                    default: 24
                    description: How many backups to keep. 0 keeps all.
                    maximum: 100000.0
                    minimum: 0.0
                    type: integer
                  schedule:
                    description: "A cron expression, in UTC. Omitted: only when `howdah cluster backup` asks."
                    maxLength: 128
                    minLength: 1
                    type: string
                  secretName:
                    description: "For S3, here and in restoreFrom: a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and perhaps AWS_ENDPOINT_URL, AWS_REGION and AWS_SESSION_TOKEN."
                    maxLength: 253
                    minLength: 1
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .destination
                  message: is needed for a schedule
                  rule: "!has(self.schedule) || has(self.destination)"
              clientConfig:
                default: {}
                description: Properties to add to the published client settings, or to override there.
                properties:
                  core-site:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Properties of core-site.xml. Values are strings, so quote numbers.
                    type: object
                  hdfs-site:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Properties of hdfs-site.xml.
                    type: object
                  mapred-site:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Properties of mapred-site.xml.
                    type: object
                  yarn-site:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Properties of yarn-site.xml.
                    type: object
                type: object
              core:
                default: {}
                description: >-
                  The workers that store data. Each runs a DataNode and a NodeManager, on a node
                  of its own.
                properties:
                  capacity:
                    default: {}
                    description: What each NodeManager offers to jobs.
                    properties:
                      cpu:
                        default: 1
                        description: Cores. Each task takes at least one.
                        maximum: 1024.0
                        minimum: 1.0
                        type: integer
                      memory:
                        default: 2Gi
                        description: Memory for tasks and application masters.
                        maxLength: 24
                        minimum: 0.0
                        pattern: ^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be at least 256Mi
                          rule: quantity(string(self)).compareTo(quantity('256Mi')) >= 0
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that a node must have.
                    type: object
                  podTemplate:
                    description: >-
                      A pod template, merged last. Containers, volumes and variables are matched by
                      name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  replicas:
                    default: 3
                    description: >-
                      How many nodes store data. Lowering it first moves the data off those that
                      leave.
                    maximum: 2000.0
                    minimum: 1.0
                    type: integer
                  resources:
                    description: Each DataNode's requests and limits. The NodeManager's follow from capacity.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 24
                          minimum: 0.0
                          pattern: ^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$
                          x-kubernetes-int-or-string: true
                        description: What the container may not exceed, by resource name.
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 24
                          minimum: 0.0
                          pattern: ^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$
                          x-kubernetes-int-or-string: true
                        description: What the scheduler sets aside, by resource name.
                        type: object
                    type: object
                  tolerations:
                    description: Taints that a node may have.
                    items:
                      description: >-
                        The pod this Toleration is attached to tolerates any taint that matches the
                        triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: >-
                            Effect indicates the taint effect to match. Empty means match all taint
                            effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: >-
                            Key is the taint key that the toleration applies to. Empty means match all
                            taint keys. If the key is empty, operator must be Exists; this combination means to
                            match all values and all keys.
                          type: string
                        operator:
                          description: >-
                            Operator represents a key's relationship to the value. Valid operators are
                            Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                            that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: >-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                            default, it is not set, which means tolerate the taint forever (do not evict). Zero
                            and negative values will be treated as 0 (evict immediately) by the system.
                          type: integer
                        value:
                          description: >-
                            Value is the taint value the toleration matches to. If the operator is Exists,
                            the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                  volumes:
                    default:
                    - hostPath: /var/lib/howdah
                      reserved: 25%
                    description: One for each disk of a node. Data lives in the folder NAMESPACE/NAME of each.
                    items:
                      properties:
                        hostPath:
                          description: A folder on the node, under one of the prefixes that the operator allows.
                          maxLength: 200
                          pattern: ^(/[A-Za-z0-9_][A-Za-z0-9_.:-]*)+$
                          type: string
                        reserved:
                          default: 25%
                          description: "The part of the disk that blocks leave free for shuffle data: 25%, or 100Gi."
                          pattern: ^([0-9]{1,2}%|[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?)$
                          type: string
                      required:
                      - hostPath
                      type: object
                    maxItems: 48
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - hostPath
                    x-kubernetes-list-type: map
                type: object
              hdfs:
                default: {}
                description: HDFS's policies.
                properties:
                  balancer:
                    default: {}
                    description: Evens out the DataNodes' use of their disks.
                    properties:
                      bandwidth:
                        default: 100Mi
                        description: Bytes a second that each DataNode may spend on it.
                        maxLength: 24
                        minimum: 0.0
                        pattern: ^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$
                        x-kubernetes-int-or-string: true
                      threshold:
                        default: 10
                        description: >-
                          Blocks move when a DataNode's use differs from the mean by more than this many
                          percent.
                        maximum: 100.0
                        minimum: 1.0
                        type: integer
                    type: object
                  blockSize:
                    default: 128Mi
                    description: The block size of new files.
                    maxLength: 24
                    minimum: 0.0
                    pattern: ^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be at least 1Mi, and a multiple of 512
                      rule: >-
                        quantity(string(self)).isInteger() && quantity(string(self)).asInteger() >=
                        1048576 && quantity(string(self)).asInteger() % 512 == 0
                  namespaces:
                    default: []
                    description: >-
                      Further namespaces, each with NameNodes of its own, on the same DataNodes. They
                      cannot be removed, since their blocks would no longer be looked after.
                    items:
                      properties:
                        mountPath:
                          description: Where clients see it, such as /logs.
                          maxLength: 128
                          pattern: ^(/[A-Za-z0-9_][A-Za-z0-9_.-]*)+$
                          type: string
                        name:
                          description: Its URI is hdfs://CLUSTER-NAME.
                          maxLength: 16
                          pattern: ^[a-z][a-z0-9]*$
                          type: string
                          x-kubernetes-validations:
                          - message: main is the namespace at /
                            rule: self != 'main'
                      required:
                      - mountPath
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: no mountPath may equal or lie inside another
                      rule: >-
                        self.all(a, self.all(b, a.name == b.name || !(a.mountPath +
                        '/').startsWith(b.mountPath + '/')))
                    - message: a namespace cannot be removed
                      rule: oldSelf.all(before, self.exists(now, now.name == before.name))
                  replication:
                    default: 3
                    description: Copies of each block, for new files.
                    maximum: 16.0
                    minimum: 1.0
                    type: integer
                  trash:
                    default: 24h
                    description: How long deleted files stay in the trash. 0s turns it off.
                    maxLength: 24
                    minLength: 2
                    pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$
                    type: string
                type: object
              images:
                default: {}
                description: Images to run in place of the version's own.
                properties:
                  daemons:
                    description: Runs every daemon but the NodeManager.
                    minLength: 1
                    type: string
                  java:
                    description: Runs NodeManagers, and so jobs. Build yours on howdah-java to add libraries.
                    minLength: 1
                    type: string
                type: object
              journalNodes:
                default: {}
                description: They hold the masters' logs, and elect the active masters.
                properties:
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that a node must have.
                    type: object
                  podTemplate:
                    description: >-
                      A pod template, merged last. Containers, volumes and variables are matched by
                      name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  replicas:
                    default: 3
                    description: 3 survive the loss of one, 5 of two. Fixed at creation.
                    enum:
                    - 1
                    - 3
                    - 5
                    - 7
                    minimum: 0.0
                    type: integer
                    x-kubernetes-validations:
                    - message: is fixed when the cluster is created
                      rule: self == oldSelf
                  resources:
                    description: Each one's requests and limits.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 24
                          minimum: 0.0
                          pattern: ^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$
                          x-kubernetes-int-or-string: true
                        description: What the container may not exceed, by resource name.
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 24
                          minimum: 0.0
                          pattern: ^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$
                          x-kubernetes-int-or-string: true
                        description: What the scheduler sets aside, by resource name.
                        type: object
                    type: object
                  storage:
                    default: {}
                    description: Each one's volume.
                    properties:
                      size:
                        default: 2Gi
                        description: May grow, if the storage class allows it.
                        maxLength: 24
                        minimum: 0.0
                        pattern: ^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be at least 64Mi
                          rule: quantity(string(self)).compareTo(quantity('64Mi')) >= 0
                        - message: cannot shrink
                          rule: quantity(string(self)).compareTo(quantity(string(oldSelf))) >= 0
                      storageClassName:
                        description: "Omitted: the default class. Fixed at creation."
                        maxLength: 253
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .storageClassName
                      message: is fixed when the cluster is created
                      rule: "has(self.storageClassName) ? has(oldSelf.storageClassName) && self.storageClassName == oldSelf.storageClassName : !has(oldSelf.storageClassName)"
                  tolerations:
                    description: Taints that a node may have.
                    items:
                      description: >-
                        The pod this Toleration is attached to tolerates any taint that matches the
                        triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: >-
                            Effect indicates the taint effect to match. Empty means match all taint
                            effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: >-
                            Key is the taint key that the toleration applies to. Empty means match all
                            taint keys. If the key is empty, operator must be Exists; this combination means to
                            match all values and all keys.
                          type: string
                        operator:
                          description: >-
                            Operator represents a key's relationship to the value. Valid operators are
                            Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                            that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: >-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                            default, it is not set, which means tolerate the taint forever (do not evict). Zero
                            and negative values will be treated as 0 (evict immediately) by the system.
                          type: integer
                        value:
                          description: >-
                            Value is the taint value the toleration matches to. If the operator is Exists,
                            the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                type: object
              nameNodes:
                default: {}
                description: "They serve an HDFS namespace: one is active, the others stand by."
                properties:
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that a node must have.
                    type: object
                  podTemplate:
                    description: >-
                      A pod template, merged last. Containers, volumes and variables are matched by
                      name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  replicas:
                    default: 2
                    description: How many serve each namespace.
                    maximum: 3.0
                    minimum: 1.0
                    type: integer
                  resources:
                    description: Each one's requests and limits.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 24
                          minimum: 0.0
                          pattern: ^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$
                          x-kubernetes-int-or-string: true
                        description: What the container may not exceed, by resource name.
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 24
                          minimum: 0.0
                          pattern: ^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$
                          x-kubernetes-int-or-string: true
                        description: What the scheduler sets aside, by resource name.
                        type: object
                    type: object
                  storage:
                    default: {}
                    description: Each one's volume, for checkpoints.
                    properties:
                      size:
                        default: 10Gi
                        description: May grow, if the storage class allows it.
                        maxLength: 24
                        minimum: 0.0
                        pattern: ^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be at least 64Mi
                          rule: quantity(string(self)).compareTo(quantity('64Mi')) >= 0
                        - message: cannot shrink
                          rule: quantity(string(self)).compareTo(quantity(string(oldSelf))) >= 0
                      storageClassName:
                        description: "Omitted: the default class. Fixed at creation."
                        maxLength: 253
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .storageClassName
                      message: is fixed when the cluster is created
                      rule: "has(self.storageClassName) ? has(oldSelf.storageClassName) && self.storageClassName == oldSelf.storageClassName : !has(oldSelf.storageClassName)"
                  tolerations:
                    description: Taints that a node may have.
                    items:
                      description: >-
                        The pod this Toleration is attached to tolerates any taint that matches the
                        triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: >-
                            Effect indicates the taint effect to match. Empty means match all taint
                            effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: >-
                            Key is the taint key that the toleration applies to. Empty means match all
                            taint keys. If the key is empty, operator must be Exists; this combination means to
                            match all values and all keys.
                          type: string
                        operator:
                          description: >-
                            Operator represents a key's relationship to the value. Valid operators are
                            Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                            that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: >-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                            default, it is not set, which means tolerate the taint forever (do not evict). Zero
                            and negative values will be treated as 0 (evict immediately) by the system.
                          type: integer
                        value:
                          description: >-
                            Value is the taint value the toleration matches to. If the operator is Exists,
                            the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                type: object
              paused:
                default: false
                description: The operator changes nothing in this cluster, and only reports on it.
                type: boolean
              resourceManagers:
                default: {}
                description: "They schedule YARN applications: one is active, the others stand by."
                properties:
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that a node must have.
                    type: object
                  podTemplate:
                    description: >-
                      A pod template, merged last. Containers, volumes and variables are matched by
                      name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  replicas:
                    default: 2
                    description: 0 makes a cluster with HDFS only.
                    maximum: 3.0
                    minimum: 0.0
                    type: integer
                  resources:
                    description: Each one's requests and limits.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 24
                          minimum: 0.0
                          pattern: ^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$
                          x-kubernetes-int-or-string: true
                        description: What the container may not exceed, by resource name.
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 24
                          minimum: 0.0
                          pattern: ^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$
                          x-kubernetes-int-or-string: true
                        description: What the scheduler sets aside, by resource name.
                        type: object
                    type: object
                  tolerations:
                    description: Taints that a node may have.
                    items:
                      description: >-
                        The pod this Toleration is attached to tolerates any taint that matches the
                        triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: >-
                            Effect indicates the taint effect to match. Empty means match all taint
                            effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: >-
                            Key is the taint key that the toleration applies to. Empty means match all
                            taint keys. If the key is empty, operator must be Exists; this combination means to
                            match all values and all keys.
                          type: string
                        operator:
                          description: >-
                            Operator represents a key's relationship to the value. Valid operators are
                            Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                            that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: >-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                            default, it is not set, which means tolerate the taint forever (do not evict). Zero
                            and negative values will be treated as 0 (evict immediately) by the system.
                          type: integer
                        value:
                          description: >-
                            Value is the taint value the toleration matches to. If the operator is Exists,
                            the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                type: object
              restoreFrom:
                description: >-
                  If the journal is lost, NameNodes that have no checkpoint start from this
                  backup, or from the newest in this folder. While it is set, no new cluster is
                  formatted.
                maxLength: 512
                pattern: ^(s3|volume)://[a-z0-9][-.a-z0-9]*(/[A-Za-z0-9_][-.:=A-Za-z0-9_]*)*/?$
                type: string
              security:
                default: {}
                description: Who may use the cluster, and as whom.
                properties:
                  authentication:
                    default: Kubernetes
                    description: "Kubernetes: users prove who they are with a ServiceAccount's token. Kerberos: with that or a ticket. None: whoever reaches the cluster may claim to be anyone."
                    enum:
                    - Kubernetes
                    - Kerberos
                    - None
                    type: string
                  clientNamespaces:
                    default: []
                    description: >-
                      Namespaces whose pods may reach the cluster and log in, besides the cluster's
                      own.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 1000
                    type: array
                  kerberos:
                    description: The cluster's identity in your realm.
                    properties:
                      authToLocal:
                        description: "Hadoop's rules for turning principals into users' names. Omitted: DEFAULT."
                        items:
                          type: string
                        maxItems: 64
                        type: array
                      principal:
                        description: What clients ask a ticket for, such as hadoop/demo@EXAMPLE.COM.
                        maxLength: 256
                        pattern: ^[^@\s]+@[^@\s]+$
                        type: string
                      secretName:
                        description: >-
                          A Secret whose key keytab holds principal, and HTTP/HOST for each master's
                          Service.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - principal
                    - secretName
                    type: object
                  users:
                    default: []
                    description: >-
                      Names, groups and rights. Changes apply with no restart. A ServiceAccount that
                      is not listed is the user NAME, or NAMESPACE_NAME if it is of another namespace.
                    items:
                      properties:
                        admin:
                          default: false
                          description: Makes it a superuser of HDFS and YARN.
                          type: boolean
                        groups:
                          description: The groups that it is in.
                          items:
                            maxLength: 128
                            pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*$
                            type: string
                          maxItems: 64
                          type: array
                        name:
                          description: The Hadoop user's name.
                          maxLength: 128
                          pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*$
                          type: string
                        proxyFor:
                          description: The users that it may act as. "*" is anyone who is not an admin.
                          items:
                            maxLength: 128
                            pattern: ^(\*|[A-Za-z0-9_][A-Za-z0-9_.-]*)$
                            type: string
                          maxItems: 256
                          type: array
                        serviceAccount:
                          description: >-
                            NAMESPACE/NAME of the ServiceAccount that logs in as this user, from whichever
                            namespace. Omit it to give groups and rights to a Kerberos user.
                          maxLength: 317
                          pattern: ^[a-z0-9][-a-z0-9]*/[a-z0-9][-.a-z0-9]*$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 1000
                    type: array
                  wireEncryption:
                    default: false
                    description: >-
                      Encrypts clients' calls, blocks, web requests and the shuffle. Daemons' control
                      traffic is always encrypted.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - fieldPath: .wireEncryption
                  message: needs authentication, which gives it its keys
                  rule: "!has(self.wireEncryption) || !self.wireEncryption || self.authentication != 'None'"
                - fieldPath: .kerberos
                  message: must be given if, and only if, authentication is Kerberos
                  rule: >-
                    has(self.kerberos) == (has(self.authentication) && self.authentication ==
                    'Kerberos')
              stopped:
                default: false
                description: Stops every pod and keeps all data.
                type: boolean
              topology:
                default: {}
                description: How nodes map to racks.
                properties:
                  rackLabels:
                    default:
                    - topology.kubernetes.io/zone
                    description: Node labels, outermost first. A node's rack is /value/value.
                    items:
                      maxLength: 317
                      minLength: 1
                      type: string
                    maxItems: 4
                    minItems: 1
                    type: array
                type: object
              tracing:
                default: {}
                description: OpenTelemetry traces of the daemons' work.
                properties:
                  endpoint:
                    description: "An OTLP receiver that speaks HTTP, such as http://collector.monitoring:4318. Omitted: no traces."
                    maxLength: 512
                    pattern: ^https?://[-A-Za-z0-9._:/\[\]]+$
                    type: string
                  oneIn:
                    default: 100
                    description: One in this many of the clients' calls is traced.
                    maximum: 1000000000.0
                    minimum: 1.0
                    type: integer
                type: object
              version:
                description: "The Howdah version to run. Omitted: the last that all its pods have run, or for a new cluster the operator's."
                pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$
                type: string
              yarn:
                default: {}
                description: YARN's policies.
                properties:
                  queues:
                    default: []
                    description: >-
                      Changes apply with no restart. A queue named default always exists; unless it
                      is listed, it has the share that the others leave.
                    items:
                      properties:
                        max:
                          description: "The percentage of its parent that it may reach by borrowing. Omitted: 100."
                          maximum: 100.0
                          minimum: 1.0
                          type: integer
                        maxRunningJobs:
                          description: Jobs beyond this many wait.
                          maximum: 1000000.0
                          minimum: 1.0
                          type: integer
                        name:
                          description: "Dots nest queues: etl.nightly is inside etl, which must be listed too."
                          maxLength: 128
                          pattern: ^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$
                          type: string
                        ordering:
                          default: Fifo
                          description: Fifo serves its oldest job first; Fair shares among its jobs.
                          enum:
                          - Fifo
                          - Fair
                          type: string
                        share:
                          description: The percentage of its parent that it is guaranteed.
                          maximum: 100.0
                          minimum: 0.0
                          type: integer
                        users:
                          description: "Who may submit to it. Omitted: anyone."
                          items:
                            type: string
                          type: array
                      required:
                      - name
                      - share
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .max
                        message: must be at least share
                        rule: "!has(self.max) || self.max >= self.share"
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: the shares of the outermost queues add up to more than 100
                      rule: "self.map(queue, queue.name.contains('.') ? 0 : queue.share).sum() <= 100"
                type: object
            type: object
            x-kubernetes-validations:
            - fieldPath: .security
              message: authentication and wireEncryption can change only while the cluster is stopped
              rule: >-
                self.stopped || oldSelf.stopped || (self.security.authentication ==
                oldSelf.security.authentication && self.security.wireEncryption ==
                oldSelf.security.wireEncryption)
          status:
            description: What the cluster is.
            properties:
              authentication:
                description: "How users prove who they are: Kubernetes, Kerberos, or None."
                enum:
                - Kubernetes
                - Kerberos
                - None
                type: string
              clusterId:
                description: The id that is stamped on every disk of the cluster.
                type: string
              conditions:
                description: Ready, Progressing, Degraded and RackTolerant.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this describes.
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              coreNodes:
                description: The nodes that hold data.
                items:
                  properties:
                    dataNodeRack:
                      description: The rack in which HDFS has its DataNode. Absent unless that is live.
                      type: string
                    name:
                      description: The Node's name.
                      type: string
                    nodeManagerRack:
                      description: The rack in which YARN has its NodeManager. Absent unless that is live.
                      type: string
                    rack:
                      description: The rack that its labels name.
                      type: string
                    since:
                      description: When it entered that state.
                      format: date-time
                      type: string
                    state:
                      description: >-
                        Serving; Restarting for a change; Evacuating before it loses a disk; in
                        Maintenance for a drain; or Decommissioning, to leave for good.
                      enum:
                      - Serving
                      - Restarting
                      - Evacuating
                      - Maintenance
                      - Decommissioning
                      type: string
                  required:
                  - name
                  - rack
                  - since
                  - state
                  type: object
                type: array
              hdfs:
                description: From the active NameNodes. Absent while the namespace at / has none.
                properties:
                  activeNameNodes:
                    description: The active NameNode's pod, for each namespace that has one. The first serves /.
                    items:
                      type: string
                    type: array
                  capacity:
                    description: The space that the live DataNodes offer.
                    type: string
                  featureLevel:
                    description: >-
                      Which records the NameNodes may write. No version that lacks this level can
                      load them.
                    minimum: 0.0
                    type: integer
                  lastBackup:
                    description: The newest backup of the namespace at /.
                    properties:
                      location:
                        description: Where it is, as restoreFrom takes it.
                        type: string
                      time:
                        description: When it was made.
                        format: date-time
                        type: string
                    required:
                    - location
                    - time
                    type: object
                  liveDataNodes:
                    description: DataNodes that are connected and have reported their blocks.
                    minimum: 0.0
                    type: integer
                  missingBlocks:
                    description: Blocks with no live replica.
                    minimum: 0.0
                    type: integer
                  pendingFeatureLevel:
                    description: >-
                      The level to which `howdah cluster finalize` would raise it. Absent if that is
                      no higher.
                    minimum: 0.0
                    type: integer
                  underReplicatedBlocks:
                    description: Blocks with fewer replicas than their file asks for.
                    minimum: 0.0
                    type: integer
                  used:
                    description: The space that replicas take.
                    type: string
                required:
                - activeNameNodes
                - capacity
                - featureLevel
                - liveDataNodes
                - missingBlocks
                - underReplicatedBlocks
                - used
                type: object
              observedGeneration:
                description: The generation of the spec that this describes.
                type: integer
              pinnedVersion:
                description: >-
                  The last version that every pod has run. It holds while `spec.version` is
                  omitted.
                type: string
              replicas:
                description: How many nodes hold data.
                minimum: 0.0
                type: integer
              selector:
                description: Selects the core pods.
                type: string
              version:
                description: The Howdah version that the cluster runs, or is moving to.
                type: string
              waitingFor:
                description: What the changes under way wait for.
                items:
                  type: string
                type: array
              wireEncryption:
                description: Whether clients' traffic is encrypted.
                type: boolean
              yarn:
                description: From the active ResourceManager. Absent while there is none.
                properties:
                  activeResourceManager:
                    description: The active ResourceManager's pod.
                    type: string
                  cores:
                    description: The cores that they offer.
                    minimum: 0.0
                    type: integer
                  liveNodeManagers:
                    description: NodeManagers that are connected, on core nodes and in task groups.
                    minimum: 0.0
                    type: integer
                  memory:
                    description: The memory that they offer.
                    type: string
                  runningApplications:
                    description: Applications that have not finished.
                    minimum: 0.0
                    type: integer
                required:
                - activeResourceManager
                - cores
                - liveNodeManagers
                - memory
                - runningApplications
                type: object
            type: object
        required:
        - spec
        title: HadoopCluster
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.core.replicas
        statusReplicasPath: .status.replicas
      status: {}
