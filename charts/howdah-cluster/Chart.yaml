apiVersion: v2
name: howdah-cluster
description: A HadoopCluster and its task groups. Needs the howdah-operator chart.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.33.0-0"
