zydis = cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h')
unicorn = dependency('unicorn', required: get_option('unicorn'))

emulator_sources = files(
  'lift/builder.c',
  'lift/decode.c',
  unicorn.found() ? 'lift/evaluate.c' : 'lift/evaluate_none.c',
  'lift/bits.c',
  'lift/control.c',
  'lift/flags.c',
  'lift/floating.c',
  'lift/integer.c',
  'lift/lift.c',
  'lift/mask.c',
  'lift/string.c',
  'lift/unmodelled.c',
  'lift/vector.c',
  'lift/vector_arithmetic.c',
  'lift/vector_move.c',
  'lift/x87.c',
  'machine/concrete.c',
  'machine/execute.c',
  'machine/machine.c',
  'machine/signal.c',
  'machine/system_call.c',
  'machine/system_call_buffers.c',
)

emulator_needs = [dataflow_dep, linux_dep, dependency('capstone', include_type: 'system'), zydis,
                  unicorn.partial_dependency(compile_args: true)] # loaded only when it is needed
emulator_dep = declare_dependency(
  dependencies: emulator_needs,
  link_with: static_library('emulator', emulator_sources, dependencies: emulator_needs),
)
