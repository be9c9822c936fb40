z3 = cc.find_library('z3', has_headers: 'z3.h', required: get_option('solver'))

solver_sources = files(
  'executor/access.c',
  'executor/arithmetic.c',
  'executor/execute.c',
  'executor/space.c',
  'executor/sparse.c',
  'executor/special.c',
  'executor/state.c',
  'executor/string_search.c',
  'executor/world.c',
  'kernel/files.c',
  'kernel/launch.c',
  'kernel/mappings.c',
  'kernel/system_call.c',
  'kernel/threads.c',
  'kernel/transfers.c',
  'reproduce/decoys.c',
  'reproduce/folder.c',
  'reproduce/follower.c',
  'reproduce/hash.c',
  'reproduce/haste.c',
  'reproduce/inputs.c',
  'reproduce/made_up.c',
  'reproduce/keys.c',
  'reproduce/proximity.c',
  'reproduce/recording.c',
  'reproduce/remnants.c',
  'reproduce/replayed_clock.c',
  'reproduce/replayed_inputs.c',
  'reproduce/report.c',
  'reproduce/report_file.c',
  'reproduce/reproduce.c',
  'reproduce/scrub.c',
  'reproduce/search.c',
  'reproduce/solved_inputs.c',
  'reproduce/trials.c',
  'reproduce/stall.c',
  'reproduce/targets.c',
  'reproduce/window.c',
  'reproduce/window_values.c',
  'terms/budget.c',
  'terms/candidates.c',
  'terms/constraints.c',
  'terms/enumerate.c',
  'terms/evaluate.c',
  'terms/groups.c',
  'terms/guess.c',
  'terms/mend.c',
  'terms/model.c',
  'terms/simplify.c',
  'terms/term.c',
)
solver_sources += z3.found() ? files('terms/smt_translate.c', 'terms/smt_z3.c') : files('terms/smt_none.c')

# Z3 is loaded only when it is needed, so it is not linked.
solver_needs = [history_dep, dependency('threads'), dependency('dl')]
solver_dep = declare_dependency(
  dependencies: solver_needs,
  link_with: static_library('solver', solver_sources, dependencies: solver_needs),
)

foreach name, source : {'sockets': 'reproduce/socket_player.c', 'chance': 'reproduce/chance_player.c'}
  shared_module(
    name, source,
    name_prefix: '',
    include_directories: root,
    dependencies: [dependency('threads'), dependency('dl')],
    override_options: 'b_sanitize=none',
    install: true,
    install_dir: get_option('datadir') / 'reverse',
  )
endforeach
