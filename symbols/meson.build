symbols_sources = files(
  'dwarf/entry.c',
  'dwarf/globals.c',
  'dwarf/info.c',
  'dwarf/package.c',
  'dwarf/scopes.c',
  'dwarf/split.c',
  'dwarf/types.c',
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

symbols_needs = [
  dump_dep,
  cc.find_library('dwarf', has_headers: 'libdwarf/libdwarf.h'),
  cc.find_library('stdc++'),
]
symbols_dep = declare_dependency(
  dependencies: symbols_needs,
  link_with: static_library('symbols', symbols_sources, dependencies: symbols_needs),
)
