# A shell with stock Hadoop's clients: kubectl exec -it client -- howdah login -- bash
apiVersion: v1
kind: Pod
metadata:
  name: client
spec:
  # The Hadoop user. This one is the superuser.
  serviceAccountName: demo-admin
  terminationGracePeriodSeconds: 1
  containers:
    - name: client
      image: howdah-java:0.2.0
      command: [sleep, infinity]
      env:
        - {name: HADOOP_CONF_DIR, value: /etc/hadoop/conf}
        # Counts only with `authentication: None`.
        - {name: HADOOP_USER_NAME, value: demo-admin}
        - {name: SPARK_LOCAL_HOSTNAME, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      volumeMounts:
        - {name: conf, mountPath: /etc/hadoop/conf}
        - {name: login, mountPath: /var/run/secrets/howdah}
  volumes:
    - {name: conf, configMap: {name: demo-client}}
    - name: login
      projected:
        sources:
          # howdah.dev/NAMESPACE/NAME of the cluster.
          - serviceAccountToken: {audience: howdah.dev/hadoop/demo, path: token}
