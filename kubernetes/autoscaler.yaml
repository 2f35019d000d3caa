# It needs Prometheus, and prometheus-adapter with this rule:
#
#   - seriesQuery: closeup_requests_in_flight{namespace!="",pod!=""}
#     resources: {overrides: {namespace: {resource: namespace}, pod: {resource: pod}}}
#     metricsQuery: sum by (<<.GroupBy>>) (avg_over_time(<<.Series>>{<<.LabelMatchers>>}[1m]))
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: closeup
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: closeup}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Pods
      pods:
        metric: {name: closeup_requests_in_flight}
        # Of the 24 that a GPU build runs at once. Past those, requests wait.
        target: {type: AverageValue, averageValue: "16"}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 600}
