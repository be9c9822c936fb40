# The replayer is a static program, so it has these without Zydis.
generating_sources = files('branch.c', 'copy.c', 'emit.c', 'form_cache.c')

translator_needs = [base_dep, zydis]
translator_dep = declare_dependency(
  dependencies: translator_needs,
  link_with: static_library('translator', generating_sources, 'describe.c', dependencies: translator_needs),
)
