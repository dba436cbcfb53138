# kvmscope_findings_total has no severity, so the two rules that use it also fire for a guest that has
# recovered. No other rule fires for a note.
groups:
  - name: kvmscope
    rules:
      - alert: KvmGuestDied
        expr: increase(kvmscope_findings_total{kind="fatal_exit"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A guest on {{ $labels.instance }} triple-faulted, failed to enter or hit a KVM error.
          description: To catch the next one, run kvmscope record --flight.
      - alert: KvmGuestDoubleFaulted
        expr: increase(kvmscope_findings_total{kind="double_fault"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A guest on {{ $labels.instance }} double-faulted.
          description: Read its console. Its kernel stack may have overflowed.
      - alert: KvmGuestCrashed
        expr: max_over_time(kvmscope_vm_finding{kind="guest_crash",severity!="note"}[5m]) == 1
        labels: {severity: critical}
        annotations:
          summary: The guest of {{ $labels.vm }} has panicked.
          description: Read its console, its screen or its crash dump.
      - alert: KvmVcpuStuck
        expr: kvmscope_vm_finding{kind="stuck_loop",severity!="note"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A vCPU of {{ $labels.vm }} keeps exiting at the same places and gets nowhere.
      - alert: KvmExitHangs
        expr: >
          kvmscope_oldest_open_exit_seconds > 30
          and on (instance, vm) kvmscope_vm_finding{kind="hung_exit",severity!="note"} == 1
        labels: {severity: warning}
        annotations:
          summary: A vCPU of {{ $labels.vm }} has not run for {{ $value | humanizeDuration }}.
          description: Its thread hangs inside an exit, in the VMM or in the host's kernel.
      - alert: KvmEmulationFailures
        expr: rate(kvmscope_emulation_failures_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: KVM fails to emulate instructions of {{ $labels.vm }}.
      - alert: KvmMsrRefused
        expr: max_over_time(kvmscope_vm_finding{kind="refused_msr",severity!="note"}[5m]) == 1
        labels: {severity: warning}
        annotations:
          summary: KVM refused {{ $labels.vm }} an MSR, and the guest stopped there or keeps trying.
      - alert: KvmVmSlow
        expr: max by (instance, vm) (kvmscope_vm_finding{kind=~"slow_vm|runqueue_wait",severity!="note"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The VM {{ $labels.vm }} keeps losing time on its host.
          description: >-
            {{ range query (printf "kvmscope_vm_verdict{instance=%q,vm=%q,problem!=''}" $labels.instance $labels.vm) }}Its
            problem is {{ .Labels.problem }}{{ with .Labels.culprit }}, and the culprit is {{ . }}{{ end }}{{
            with .Labels.culprit_known_as }} ({{ . }}){{ end }}. {{ end }}For
            more, run kvmscope why --since 1h --vm {{ $labels.vm }} there.
      - alert: KvmVmLosesTime
        expr: >
          sum by (instance, vm, resource) (rate(kvmscope_lost_seconds_total{resource=~"cpu|disk|memory"}[30m]))
          / on (instance, vm) group_left sum by (instance, vm) (rate(kvmscope_vcpu_seconds_total[30m])) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The VM {{ $labels.vm }} loses {{ $value | humanizePercentage }} of its time to {{ $labels.resource }}.
          description: It may come and go. For its episodes, run kvmscope why --since 1h --vm {{ $labels.vm }} there.
      - alert: KvmVmStalled
        expr: max by (instance, vm) (max_over_time(kvmscope_vm_longest_stall_seconds{problem!~"paused|migration"}[5m])) > 0.5
        labels: {severity: warning}
        annotations:
          summary: A vCPU of {{ $labels.vm }} could not run for {{ $value | humanizeDuration }}.
          description: For the culprit, run kvmscope why --since 1h --vm {{ $labels.vm }} there.
      - alert: KvmVcpusWaitForCpu
        expr: max by (instance, vm) (kvmscope_vm_finding{kind="runqueue_wait",severity!="note"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A vCPU of {{ $labels.vm }} keeps waiting for a host CPU.
          description: For the culprit, run kvmscope why --since 1h --vm {{ $labels.vm }} there.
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
