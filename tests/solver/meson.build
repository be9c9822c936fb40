if z3.found()
  unit_tests += {'solver': [files('test_terms.c'), solver_dep]}
endif
