linux_sources = files(
  'commands.c',
  'ioctl.c',
  'ranges.c',
  'requests.c',
  'signal_frame.c',
  'system_call.c',
)

linux_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('linux', linux_sources, dependencies: base_dep),
)
