tables = files(
  'exit_reasons/arm64.txt',
  'exit_reasons/loongarch.txt',
  'exit_reasons/ppc64.txt',
  'exit_reasons/pvm.txt',
  'exit_reasons/riscv.txt',
  'exit_reasons/s390.txt',
  'exit_reasons/svm.txt',
  'exit_reasons/vmx.txt',
  'html/script.js',
  'html/style.css',
  'names/arm64_hypercalls.txt',
  'names/arm64_sysregs.txt',
  'names/ppc64_hypercalls.txt',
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
  'text/dialects.txt',
)

embedded_tables = custom_target(
  input: tables,
  output: 'tables.cpp',
  command: [find_program('../scripts/embed-data'), '@OUTPUT@', '@INPUT@'],
)

install_data('monitoring/alerts.yml', 'monitoring/dashboard.json')
install_data('monitoring/kvmscope.service', install_dir: 'lib/systemd/system')
install_data(
  'completion/kvmscope.bash',
  rename: 'kvmscope',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
# Debian's zsh looks for a package's functions elsewhere than for local ones.
zsh_folder = get_option('prefix') == '/usr' ? 'vendor-completions' : 'site-functions'
install_data('completion/_kvmscope', install_dir: get_option('datadir') / 'zsh' / zsh_folder)
