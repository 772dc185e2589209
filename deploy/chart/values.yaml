# Required: the image built from deploy/Dockerfile, with its tag or digest.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets.
imagePullSecrets: []

# Where runs are kept: s3://BUCKET/FOLDER, or a folder on the volume. With a volume, the default is runs/ on it.
store: ""

s3:
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Not needed if the service account has a role.
  existingSecret: ""
  region: ""
  # For a server other than Amazon's.
  endpoint: ""

# For the pods that read data and runs, which are all but the scheduler.
serviceAccount:
  existingName: ""
  # For the account that is made when there is no existingName.
  annotations: {}

volume:
  # A ReadWriteMany claim, for data and runs. The pods' user or group must be able to write the store.
  existingClaim: ""
  mountPath: /data
  # If true, Kubernetes gives the pods' group every file on the volume, with the right to write it (fsGroup).
  changeOwnership: null

tls:
  # Without TLS, whoever reaches a pod can run code in it.
  enabled: true
  # A Secret with ca.crt, tls.crt and tls.key. By default one is made, and kept across upgrades.
  existingSecret: ""
  validDays: 3650

networkPolicy:
  enabled: true
  # Who may connect besides this release's own pods, as NetworkPolicy peers. A port-forward needs no entry.
  clients: []

jobs:
  # How many run at once. The others are queued.
  maxRunning: 2
  checkpointSeconds: 30
  # After this much silence a worker is given up, and a run counts as lost.
  timeoutSeconds: 30

scheduler:
  # How many workers may die under one task. To Dask, an eviction is a death.
  allowedFailures: 100
  resources:
    requests:
      cpu: 500m
    limits:
      memory: 1Gi
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  replicas: 2
  # A thread for each CPU of the limit, or else of the request, rounded up. gddist keeps within the memory limit.
  resources:
    requests:
      cpu: 2
    limits:
      memory: 4Gi
  # Where sgd keeps the rows that don't fit in memory.
  scratch:
    size: 10Gi
    # Gives each pod a volume of this class, in place of the node's disk.
    storageClass: ""
  # Replaces replicas. Needs a metrics server.
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    cpuPercent: 60
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# The CronJob that resumes lost runs.
resume:
  enabled: true
  schedule: "* * * * *"

# The pods of that CronJob and of submitted Jobs. They compute nothing.
client:
  resources:
    requests:
      cpu: 100m
    limits:
      memory: 1Gi
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# For one Kubernetes Job, rendered by the command in the release's notes.
submit:
  runId: ""
  # The job file's text.
  job: ""

# The user and group of every pod. Set them to null where the platform assigns its own.
user: 10001
group: 10001

# More variables for every pod, as NAME: text. They replace the chart's own.
env: {}
