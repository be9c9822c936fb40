libreverse = shared_library(
  'reverse',
  files(
    'breakpoints.c',
    'calls.c',
    'copy.c',
    'events.c',
    'explain.c',
    'files.c',
    'guesses.c',
    'modules.c',
    'open.c',
    'path.c',
    'replay.c',
    'reproduce.c',
    'solve.c',
    'triage.c',
    'values.c',
    'variables.c',
  ),
  dependencies: [diagnose_dep, solver_dep, synthesis_dep],
  version: meson.project_version(),
  soversion: 0, # rises with each incompatible change: see docs/reference/compatibility.md
  install: true,
)
install_headers('reverse.h')
import('pkgconfig').generate(libreverse, description: 'The past of a crashed process, from its dump')

libreverse_dep = declare_dependency(include_directories: root, link_with: libreverse)
