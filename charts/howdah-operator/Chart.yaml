apiVersion: v2
name: howdah-operator
description: Runs Hadoop clusters on Kubernetes
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.33.0-0"
