# `closeup watch` in several pods, each with its own cameras. They share the service closeup-grpc.
# Build its image with `docker build --file docker/Dockerfile --target watch .`, and put the
# sites' variables in the secret closeup-watch.
apiVersion: v1
kind: ConfigMap
metadata:
  name: closeup-sites
data:
  # A file for each pod, under that pod's name.
  closeup-watch-0.toml: |
    cameras.gate = { source = "rtsp://user:${GATE_PASSWORD}@gate/1", fps = 10 }
    send.mqtt = "mqtt://broker/closeup"
  closeup-watch-1.toml: |
    cameras.dock = { source = "rtsp://user:${DOCK_PASSWORD}@dock/1", fps = 10 }
    send.mqtt = "mqtt://broker/closeup"
---
# Not a Deployment: a camera must not be watched twice, and a pod needs its outbox back.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: closeup-watch
spec:
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: closeup-watch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: closeup-watch}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8090"}
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: watch
          image: registry.example.com/closeup-watch:1
          args: ["/sites/$(POD).toml", "--url=grpc://closeup-grpc:8001"]
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          envFrom:
            - secretRef: {name: closeup-watch}
          # Whoever reaches it sees the cameras, so let a NetworkPolicy admit only Prometheus.
          ports:
            - {name: metrics, containerPort: 8090}
          resources:
            requests: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sites, mountPath: /sites, readOnly: true}
            - {name: state, mountPath: /state}
      volumes:
        - name: sites
          configMap: {name: closeup-sites}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
