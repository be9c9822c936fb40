cli_sources = files(
  'buckets.c',
  'classify.c',
  'dap.c',
  'doctor.c',
  'explain.c',
  'explain_page.c',
  'explaining.c',
  'export.c',
  'gdb.c',
  'import.c',
  'info.c',
  'main.c',
  'options.c',
  'pack.c',
  'page_calls.c',
  'page_run.c',
  'reading.c',
  'record.c',
  'repeat.c',
  'report.c',
  'reproduce.c',
  'resources.c',
  'scheduling.c',
  'scrub.c',
  'solving.c',
  'trace.c',
  'triage.c',
)

cli_dependencies = [
  base_dep,
  dependency('jansson'),
  gdbplugin_dep,
  libreverse_dep,
  recorder_dep,
  schedule_dep,
]

# Relative to the executable, so that an installed tree works wherever it is.
bin_to_prefix = ''
foreach part : get_option('bindir').split('/')
  bin_to_prefix += '../'
endforeach

reverse_exe = executable(
  'reverse', cli_sources,
  dependencies: cli_dependencies,
  c_args: '-DBIN_TO_DATA="@0@"'.format(bin_to_prefix / get_option('datadir')),
  install: true,
  install_rpath: '$ORIGIN' / bin_to_prefix / get_option('libdir'),
)
