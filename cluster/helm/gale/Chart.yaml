apiVersion: v2
name: gale
description: A Gale cluster on a given Consul, or one topology in one pod
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
