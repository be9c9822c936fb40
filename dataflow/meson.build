dataflow_sources = files(
  'faults.c',
  'graph/graph.c',
  'graph/operation.c',
  'graph/operation_packed.c',
  'graph/operation_rules.c',
  'graph/propagate.c',
  'guess/access_history.c',
  'guess/candidates.c',
  'guess/guess.c',
  'odds.c',
  'guess/slice.c',
  'guess/slice_run.c',
  'infer.c',
  'memory/bitset.c',
  'memory/chain.c',
  'memory/concurrency.c',
  'memory/exposure.c',
  'memory/link.c',
  'memory/memory.c',
  'memory/recall.c',
  'memory/resolve.c',
  'memory/risk.c',
  'memory/search.c',
  'memory/summary.c',
  'memory/suspects.c',
  'memory/symbolic.c',
  'memory/table.c',
  'retract.c',
  'review.c',
  'strict.c',
  'support.c',
)

# Under the sanitizers most of the time goes here, so that optimising this folder alone repays its cost.
dataflow_options = get_option('b_sanitize') != 'none' and get_option('optimization') == '0' ? ['optimization=1'] : []

dataflow_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library('dataflow', dataflow_sources, dependencies: base_dep, override_options: dataflow_options),
)
