# docs/kubernetes.md is the manual of this chart.

# "cluster" runs nimbuses and supervisors. "topology" runs one topology in one pod, with no Consul.
mode: cluster

# Required: what make image pushed, such as registry.example.com/gale:v1.2.3.
image: ""
imagePullSecrets: []
clusterDomain: cluster.local

# The content of gale.yaml, for every pod. Put no secrets here.
config: {}

# A Secret with the keys admin-token and, for a cluster, cluster-key and join-token. By default the chart makes one.
credentialsSecret: ""

# A Secret with a key for each secret that topologies name. With mode "topology", the keys are variables such as
# GALE_SECRET_DB_PASSWORD.
topologySecret: ""

consul:
  # Required for a cluster: one agent, such as $(HOST_IP):8500. It must not be a Service that balances.
  address: ""
  tls: false
  # A Secret with ca.crt, if Consul has a CA of its own. It turns tls on.
  caSecret: ""

metrics:
  # Makes a ScrapeConfig for the Prometheus Operator.
  enabled: false
  # A Secret whose key "token" is a viewer's token. Required for a cluster.
  tokenSecret: ""
  # The labels by which your Prometheus selects ScrapeConfigs.
  labels: {}

nimbus:
  replicas: 3
  storage: 10Gi
  storageClass: ""
  # A Secret whose key "token" is the Consul ACL token of this role.
  consulTokenSecret: ""
  # A Secret with ca.crt, tls.crt and tls.key. Give one for both roles or for neither.
  tlsSecret: ""
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 512Mi}
  # These are in Kubernetes' own form. The image overrides the one above.
  image: ""
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  serviceAccountName: ""

supervisor:
  replicas: 3
  pool: default
  slots: 4
  # How long a pod that is stopped waits for its workers to move.
  drainSeconds: 120
  # It also holds the state that outgrows the workers' memory. Allow twice the size of that.
  storage: 10Gi
  storageClass: ""
  consulTokenSecret: ""
  tlsSecret: ""
  # The limits are what the node offers to its workers.
  resources:
    limits: {cpu: 2, memory: 2Gi}
  image: ""
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  serviceAccountName: ""

topology:
  # Either the text of a YAML topology, or the path of a YAML file or a program in the image.
  yaml: ""
  path: ""
  # Further arguments of gale run.
  args: []
  # Required: s3://BUCKET/PREFIX.
  stateURL: ""
  # How long a pod that is stopped has to drain and take its last checkpoint.
  drainSeconds: 60
  # The size of a volume for state that outgrows memory, which is deleted with the pod. By default it is an emptyDir.
  storage: ""
  storageClass: ""
  tlsSecret: ""
  resources:
    requests: {cpu: 1, memory: 1Gi}
    limits: {memory: 1Gi}
  image: ""
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  serviceAccountName: ""
