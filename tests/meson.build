catch2 = dependency('catch2-with-main', required: false, include_type: 'system')
unit_sources = files(
  'unit/aggregate_test.cpp',
  'unit/analysis_test.cpp',
  'unit/platforms_test.cpp',
  'unit/recording_file_test.cpp',
  'unit/screen_test.cpp',
  'unit/cuts_test.cpp',
  'unit/devices_test.cpp',
  'unit/sources_test.cpp',
  'unit/story.cpp',
  'unit/stuck_loop_test.cpp',
  'unit/tracker_test.cpp',
  'unit/words_test.cpp',
)
if not catch2.found()
  catch2 = dependency('catch2', required: false, include_type: 'system')
  # It holds none of our code, and sanitizers would more than double its time to compile.
  runner = static_library(
    'catch2_main',
    'unit/main.cpp',
    cpp_args: '-fno-sanitize=all',
    dependencies: catch2,
    override_options: ['optimization=0'],
    build_by_default: false,
  )
  catch2 = catch2.found() ? declare_dependency(link_with: runner, dependencies: catch2) : catch2
endif

if catch2.found()
  unit_tests = executable(
    'unit_tests',
    unit_sources,
    dependencies: [core, catch2],
    # Optimizing Catch2's headers would take longer than compiling kvmscope.
    override_options: ['optimization=0'],
    build_by_default: false,
  )
  test('unit', unit_tests, timeout: 300)
endif

fuzzing = get_option('fuzz')
fuzz_harness = static_library(
  'fuzz_harness',
  'fuzz/harness.cpp',
  fuzzing ? [] : 'fuzz/replay.cpp',
  cpp_args: '-DIS_FUZZING=' + fuzzing.to_string(),
  dependencies: core,
  override_options: ['optimization=0'],
  build_by_default: false,
)
fuzzers = []
foreach name : ['event_format', 'guest_files', 'perf_data', 'saved_report',  'text', 'trace_dat']
  fuzzers += executable(
    'fuzz_' + name,
    'fuzz' / name + '.cpp',
    link_with: fuzz_harness,
    link_args: fuzzing ? '-fsanitize=fuzzer' : [],
    dependencies: core,
    override_options: ['optimization=0'],
    build_by_default: false,
  )
endforeach
alias_target('fuzzers', fuzzers)
