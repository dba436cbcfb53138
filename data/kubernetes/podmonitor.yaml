# Has the Prometheus operator scrape the pods of daemonset.yaml.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: kvmscope
  namespace: kvmscope
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kvmscope
  podMetricsEndpoints:
    - port: metrics
      # A verdict is of the latest interval, so a slower scrape would miss some.
      interval: 15s
      relabelings:
        # The alerts and the dashboard name a host by its instance, and a pod's address tells nothing.
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
