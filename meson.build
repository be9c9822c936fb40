project(
  'reverse', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DREVERSE_VERSION="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-Wno-missing-field-initializers',
  language: 'c',
)

# Each folder declares NAME_dep. A folder may use only those listed before it.
subdir('base')
subdir('linux')
subdir('dataflow')
subdir('emulator')
subdir('dump')
subdir('symbols')
subdir('translator')
subdir('replay')
subdir('history')
subdir('diagnose')
subdir('solver')
subdir('synthesis')
subdir('libreverse')
subdir('python/reverse')
subdir('recorder')
subdir('schedule')
subdir('gdbplugin')
subdir('cli')
subdir('packaging')

cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  subdir('tests')
  subdir('bench')
endif
