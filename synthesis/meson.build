synthesis_sources = files(
  'backward_flags.c',
  'backward_memory.c',
  'backward_state.c',
  'callees.c',
  'code.c',
  'function.c',
  'interleaving.c',
  'jump_tables.c',
  'landing_pads.c',
  'network.c',
  'predecessors.c',
  'prover.c',
  'reach.c',
  'search.c',
  'sharing.c',
  'synthesis.c',
  'trail.c',
)

synthesis_needs = [solver_dep, cc.find_library('m')]
synthesis_dep = declare_dependency(
  dependencies: synthesis_needs,
  link_with: static_library('synthesis', synthesis_sources, dependencies: synthesis_needs),
)
