# Runs kvmscope on each node that can run KubeVirt's VMs. docs/install.md says how to use it.
apiVersion: v1
kind: Namespace
metadata:
  name: kvmscope
  labels:
    # The stricter levels forbid hostPID and hostPath.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kvmscope
  namespace: kvmscope
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kvmscope
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kvmscope
    spec:
      # The label turns false on a node in trouble, which is when kvmscope must stay.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: kubevirt.io/schedulable, operator: Exists}
      tolerations:
        - operator: Exists
      automountServiceAccountToken: false
      # The kernel's events have the host's pids.
      hostPID: true
      containers:
        - name: kvmscope
          image: registry.example.org/kvmscope:0.1.0
          args: [top, -a, --collector, auto, -I, 15s, --history, /var/lib/kvmscope/history.db,
                 --listen, "[$(POD_IP)]:9477"]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: metrics, containerPort: 9477}
          # It has no limit on its CPU, under which it would lose events just when the node is busy.
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            # Root owns tracefs.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                # These two find the VMs of other pods, their names and their limits.
                - SYS_PTRACE
                - DAC_READ_SEARCH
                # With these two, the process that reads HTTP requests becomes nobody.
                - SETUID
                - SETGID
                # This is for eBPF. Without it kvmscope uses tracefs, which costs the guests more.
                - SYS_ADMIN
            seccompProfile: {type: RuntimeDefault}
            # A runtime's own profile and label forbid it to write to tracefs, and to look at other processes.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: tracefs, mountPath: /sys/kernel/tracing}
            - {name: history, mountPath: /var/lib/kvmscope}
            # A live `why` keeps its recording here.
            - {name: scratch, mountPath: /var/tmp}
      volumes:
        - name: tracefs
          hostPath: {path: /sys/kernel/tracing, type: Directory}
        - name: history
          hostPath: {path: /var/lib/kvmscope, type: DirectoryOrCreate}
        - name: scratch
          emptyDir: {}
