apiVersion: apps/v1
kind: Deployment
metadata:
  name: closeup
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels: {app.kubernetes.io/name: closeup}
  strategy:
    # A new pod is ready before an old one drains, which needs one spare GPU.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  progressDeadlineSeconds: 2400
  template:
    metadata:
      labels: {app.kubernetes.io/name: closeup}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8002"}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      # preStop, then a drain of at most request_seconds, then 33 for Triton to stop.
      terminationGracePeriodSeconds: 170
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: closeup}
      containers:
        - name: closeup
          image: closeup
          args:
            - --model-repository=/models
            # A client looks the pods up again when its connection ends, and so finds new ones.
            - --grpc-max-connection-age=60000
            - --grpc-max-connection-age-grace=130000
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          resources:
            # Starting values. The memory includes /dev/shm. For a CPU build, remove the GPU.
            requests: {cpu: "4", memory: 12Gi}
            limits: {memory: 12Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            # The node needs driver 580 or later. For an older one, CUDA's forward compatibility
            # would have to write to the root file system.
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # The supervisor's check notices a dead or hung model process. It restarts Triton itself,
          # so liveness only has to catch a restart that never ends.
          startupProbe:
            exec: &health
              command: [python3, -m, closeup_runtime.supervisor.health]
            timeoutSeconds: 5
            periodSeconds: 5
            failureThreshold: 360
          readinessProbe:
            exec: *health
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 1
          livenessProbe:
            exec: *health
            timeoutSeconds: 5
            periodSeconds: 10
            failureThreshold: 30
          lifecycle:
            # Until the Services have stopped sending requests here.
            preStop:
              exec: {command: [sleep, "10"]}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
            # The DALI backend serialises its pipelines there.
            - {name: tmp, mountPath: /tmp}
            - {name: engines, mountPath: /var/cache/closeup}
      volumes:
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 4Gi}
        - {name: tmp, emptyDir: {}}
        # A persistent volume here spares each new pod the building of TensorRT's engines.
        - {name: engines, emptyDir: {}}
