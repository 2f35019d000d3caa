# In place of the other files, on a cluster with KServe. It exposes one port, here HTTP.
# Its own Triton runtime has neither Pillow nor the supervisor, so this is a custom container.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: closeup
spec:
  predictor:
    annotations:
      # Knative gives a new pod 10 minutes, and TensorRT's first start may take longer.
      serving.knative.dev/progress-deadline: 2400s
    minReplicas: 1
    maxReplicas: 8
    # Knative's. With KServe's plain deployments, remove the next three, and set
    # terminationGracePeriodSeconds: Knative refuses that key, and takes it from timeout.
    scaleMetric: concurrency
    scaleTarget: 16
    timeout: 170
    containers:
      - name: kserve-container
        image: registry.example.com/closeup:1
        env:
          # Otherwise KServe takes a custom container to speak its protocol v1.
          - {name: PROTOCOL, value: v2}
        ports:
          - {containerPort: 8000, protocol: TCP}
        resources:
          requests: {cpu: "4", memory: 12Gi}
          limits: {cpu: "4", memory: 12Gi, nvidia.com/gpu: 1}
        securityContext:
          runAsNonRoot: true
          allowPrivilegeEscalation: false
        readinessProbe:
          exec:
            command: [python3, -m, closeup_runtime.supervisor.health]
          timeoutSeconds: 5
          periodSeconds: 2
          failureThreshold: 1
        volumeMounts:
          - {name: shm, mountPath: /dev/shm}
    volumes:
      - name: shm
        emptyDir: {medium: Memory, sizeLimit: 4Gi}
