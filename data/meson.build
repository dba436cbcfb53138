tables = files(
  'exit_reasons/svm.txt',
  'exit_reasons/vmx.txt',
  'names/vmm_reasons.txt',
  'names/x86_apic.txt',
  'names/x86_cpuid.txt',
  'names/x86_exceptions.txt',
  'names/x86_host_vectors.txt',
  'names/x86_hypercalls_hyperv.txt',
  'names/x86_hypercalls_kvm.txt',
  'names/x86_hypercalls_xen.txt',
  'names/x86_mmio.txt',
  'names/x86_msrs.txt',
  'names/x86_ports.txt',
)

embedded_tables = custom_target(
  input: tables,
  output: 'tables.cpp',
  command: [find_program('../scripts/embed-data'), '@OUTPUT@', '@INPUT@'],
)
