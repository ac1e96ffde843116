# docs/how-to/kubernetes.md explains these.

image:
  repository: rerunwatch  # build it from docker/Dockerfile, and push it to your own registry
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# The others take a pod's feeds while it is replaced, so leave room for that.
replicas: 3

# The daemons' settings file, with the names in docs/reference/settings.md.
settings:
  redis_url: ""  # required, as in redis://redis:6379/0
  mqtt_url: ""  # required, as in mqtt://mosquitto:1883
  feeds: []  # required unless `channels` is set, as in ["one=http://example.org/one.m3u8"]
  max_feeds: 500  # for each pod
  handover_s: 300  # long enough for an advert break to end
  proof_dir: ""  # s3://bucket/proof lets every pod show all the proof; it needs the extra `s3`
  archive: ""  # s3://bucket/archive keeps months of history; it needs the extra `archive`

# A Secret of your own, whose keys become environment variables, such as RERUNWATCH_HTTP_PASSWORD,
# RERUNWATCH_REDIS_PASSWORD, RERUNWATCH_MQTT_PASSWORD and RERUNWATCH_S3_SECRET_KEY.
secretName: ""

port: 9753  # of the status page, the metrics and the probes

# Multicast needs the node's own network, which the pod security standards forbid.
hostNetwork: false

# Each pod's data folder, which holds its proof.
persistence:
  enabled: true
  size: 20Gi
  storageClassName: ""

resources:
  requests: {cpu: "1", memory: 1Gi}

# These two need the Prometheus operator. Its Prometheus picks them by their labels.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# For a folder of references, a schedule or a certificate.
extraVolumes: []
extraVolumeMounts: []

serviceAccountName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
