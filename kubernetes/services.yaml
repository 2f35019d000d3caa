# For HTTP. It balances connections, so all of one gRPC client's requests would go to one pod.
apiVersion: v1
kind: Service
metadata:
  name: closeup
spec:
  selector: {app.kubernetes.io/name: closeup}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
# For gRPC. Its name gives every ready pod's address, and the SDK sends its requests to them in
# turn: Client("grpc://closeup-grpc:8001"). Other gRPC clients need the policy round_robin.
apiVersion: v1
kind: Service
metadata:
  name: closeup-grpc
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: closeup}
  ports:
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
