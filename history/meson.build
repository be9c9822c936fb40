history_sources = files(
  'analysis.c',
  'conventions.c',
  'describe.c',
  'escapes.c',
  'final_memory.c',
  'frame_size.c',
  'frames.c',
  'guessed.c',
  'history.c',
  'merge.c',
  'modules.c',
  'privacy.c',
  'rewritten.c',
  'sites.c',
  'stack.c',
  'timeline.c',
)

history_needs = [symbols_dep, emulator_dep]
history_dep = declare_dependency(
  dependencies: history_needs,
  link_with: static_library('history', history_sources, dependencies: history_needs),
)
