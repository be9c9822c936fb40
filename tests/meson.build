# Each folder adds {program name: [sources, dependencies]}.
unit_tests = {}
foreach folder : ['base', 'dataflow', 'diagnose', 'dump', 'emulator', 'history', 'linux', 'recorder', 'replay', 'solver', 'synthesis']
  subdir(folder)
endforeach

foreach name, parts : unit_tests
  test(
    name, executable('test_' + name, parts[0], dependencies: [cmocka, parts[1]]),
    suite: name == 'instructions' ? 'slow' : 'quick',
    timeout: 300,
  )
endforeach

subdir('fuzz')
subdir('mock_pt')
