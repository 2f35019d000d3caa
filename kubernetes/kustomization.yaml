# kubectl apply --kustomize kubernetes/
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - services.yaml
  - disruption-budget.yaml
  - autoscaler.yaml
images:
  # What `make image` built, once you have pushed it. Tag each build anew.
  - {name: closeup, newName: registry.example.com/closeup, newTag: "1"}
