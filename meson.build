project(
  'kvmscope',
  'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: [
    'cpp_std=c++20',
    'optimization=2',
    'debug=false',
    'warning_level=3',
    'b_ndebug=true',
    'b_staticpic=false',
    'unity=on',
    'unity_size=1000',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-Wconversion', '-Wsign-conversion', '-Wshadow', language: 'cpp')
# GCC 12 sees overlaps and overruns in plain string concatenation (its bug 105329).
if cpp.get_id() == 'gcc' and cpp.version().version_compare('<13')
  add_project_arguments(
    ['-Wno-restrict', '-Wno-array-bounds', '-Wno-stringop-overflow', '-Wno-stringop-overread'],
    language: 'cpp',
  )
endif

# A unit holds many files, and GCC stops inlining once it has grown by 40%. Raising that limit saves
# 8% of the instructions that reading text takes in the sources, and 9% in the decoders.
if cpp.get_id() == 'gcc'
  add_project_arguments('--param=inline-unit-growth=200', language: 'cpp')
endif

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-D_GLIBCXX_ASSERTIONS', language: 'cpp')
endif

cli11 = dependency('CLI11', include_type: 'system')
libraries = [
  dependency('threads'),
  dependency('expat'),
  dependency('fmt', include_type: 'system'),
  dependency('libelf'),
  dependency('liblzma'),
  dependency('libmicrohttpd', version: '>=0.9.71'),
  dependency('libseccomp', version: '>=2.5'),
  dependency('zlib'),
  dependency('libtraceevent', include_type: 'system'),
  dependency('libutf8proc'),
  dependency('libzstd'),
  dependency('nlohmann_json', include_type: 'system'),
  dependency('sqlite3', version: '>=3.35'),
  # Debian ships no pkg-config file for Zydis.
  cpp.find_library('Zydis', has_headers: 'Zydis/Zydis.h'),
]

babeltrace = dependency('babeltrace2', required: get_option('ctf'), include_type: 'system')
libraries += babeltrace

# The eBPF collector needs libbpf to load its program, and clang to compile it.
bpf_option = get_option('bpf').require(
  host_machine.cpu_family() in ['x86_64', 'aarch64'] and host_machine.endian() == 'little',
  error_message: 'the eBPF collector knows only x86-64 and arm64',
)
clang = find_program('clang', native: true, required: bpf_option)
libbpf = dependency('libbpf', version: '>=1.0', required: bpf_option, include_type: 'system')
has_bpf = clang.found() and libbpf.found()
if has_bpf
  libraries += libbpf
endif
summary('eBPF collector', has_bpf, bool_yn: true)

subdir('data')
subdir('src')

kvmscope = executable(
  'kvmscope',
  cli_sources,
  dependencies: [core, cli11],
  override_options: light_optimization,
  install: true,
)

# All of our own code that scripts/build-static links.
static_library(
  'standalone',
  objects: kvmscope.extract_all_objects(recursive: false),
  link_whole: stages + no_ctf,
  build_by_default: false,
)

executable(
  'make_history',
  'bench/make_history.cpp',
  dependencies: core,
  override_options: light_optimization,
  build_by_default: false,
)

subdir('tests')

install_man(
  'man/kvmscope.1',
  'man/kvmscope-diff.1',
  'man/kvmscope-doctor.1',
  'man/kvmscope-events.1',
  'man/kvmscope-mark.1',
  'man/kvmscope-record.1',
  'man/kvmscope-report.1',
  'man/kvmscope-top.1',
  'man/kvmscope-why.1',
)
install_data('docs/schema.json')
