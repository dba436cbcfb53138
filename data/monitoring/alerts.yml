groups:
  - name: kvmscope
    rules:
      - alert: KvmGuestDied
        expr: increase(kvmscope_findings_total{kind="fatal_exit"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A guest on {{ $labels.instance }} triple-faulted, failed to enter or hit a KVM error.
          description: To catch the next one, run kvmscope record --flight.
      - alert: KvmVcpuStuck
        expr: kvmscope_vm_finding{kind="stuck_loop"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A vCPU of {{ $labels.vm }} keeps exiting at one place and gets nowhere.
      - alert: KvmExitHangs
        expr: kvmscope_oldest_open_exit_seconds > 30
        labels: {severity: warning}
        annotations:
          summary: A vCPU of {{ $labels.vm }} has not run for {{ $value | humanizeDuration }}.
          description: The VM is paused, or its VMM is blocked.
      - alert: KvmEmulationFailures
        expr: rate(kvmscope_emulation_failures_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: KVM fails to emulate instructions of {{ $labels.vm }}.
      - alert: KvmVcpusWaitForCpu
        expr: >
          sum by (instance, vm) (rate(kvmscope_exit_phase_seconds_total{phase="runqueue"}[5m]))
          / sum by (instance, vm) (rate(kvmscope_vcpu_seconds_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The vCPUs of {{ $labels.vm }} wait for a host CPU {{ $value | humanizePercentage }} of the time.
      - alert: KvmscopeLosesEvents
        expr: rate(kvmscope_gaps_total[5m]) > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: kvmscope on {{ $labels.instance }} loses events, so its counts are too low.
          description: Give it a larger -m, or --capture minimal.
      - alert: KvmscopeStale
        expr: time() - kvmscope_last_update_timestamp_seconds > 120
        labels: {severity: warning}
        annotations:
          summary: kvmscope on {{ $labels.instance }} has stopped updating its metrics.
