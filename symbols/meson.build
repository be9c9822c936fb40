symbols_sources = files(
  'dwarf/entry.c',
  'dwarf/globals.c',
  'dwarf/info.c',
  'dwarf/package.c',
  'dwarf/line_files.c',
  'dwarf/scopes.c',
  'dwarf/split.c',
  'dwarf/types.c',
  'dwarf/versions.c',
  'elf_expand.c',
  'files.c',
  'frames.c',
  'lines.c',
  'names.c',
  'pack.c',
  'rust_names.c',
  'stand_in.c',
  'symbols.c',
  'unwind.c',
)

# The versions that are named by a date have no file for pkg-config.
libdwarf = dependency('libdwarf', method: 'pkg-config', include_type: 'system', required: false)
if not libdwarf.found()
  libdwarf = cc.find_library('dwarf', has_headers: 'libdwarf/libdwarf.h')
endif

symbols_needs = [
  dump_dep,
  libdwarf,
  dependency('zlib'),
  cc.find_library('stdc++'),
]
symbols_dep = declare_dependency(
  dependencies: symbols_needs,
  link_with: static_library('symbols', symbols_sources, dependencies: symbols_needs),
)
