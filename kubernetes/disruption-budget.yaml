apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: closeup
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: closeup}
