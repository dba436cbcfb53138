if has_bpf
  # The program needs no header of the C library or of the kernel, only libbpf's.
  bpf_object = custom_target(
    input: 'kernel/collector.c',
    output: 'collector.o',
    depfile: 'collector.d',
    command: [
      clang,
      ['-target', 'bpfel', '-mcpu=v3', '-std=gnu17', '-O2', '-g', '-ffreestanding', '-nostdlibinc'],
      ['-Wall', '-Wextra', get_option('werror') ? '-Werror' : []],
      ['-I', meson.project_source_root() / 'src'],
      ['-idirafter', libbpf.get_variable('includedir')],
      ['-fdebug-prefix-map=' + meson.project_source_root() + '=.', '-fdebug-compilation-dir=.'],
      ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
    ],
  )
  bpf_sources = files(
    'errands.cpp',
    'ledger.cpp',
    'plan.cpp',
    'program.cpp',
    'reporter.cpp',
    'rivals.cpp',
    'sampler.cpp',
    'translate.cpp',
    'vcpus.cpp',
    'collector.cpp',
  )
  # A library of its own, so that a change to the program compiles nothing else.
  bpf_linked = static_library(
    'bpf_object',
    custom_target(
      input: bpf_object,
      output: 'object.cpp',
      command: [find_program('../../../scripts/embed-object'), '@INPUT@', '@OUTPUT@'],
    ),
  )
else
  bpf_sources = files('missing.cpp')
  bpf_linked = []
endif

bpf_collector = [
  static_library(
    'bpf_collector',
    bpf_sources,
    include_directories: '../..',
    dependencies: libraries,
    override_options: light_optimization,
  ),
  bpf_linked,
]
