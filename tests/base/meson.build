unit_tests += {'base': [files('test_base.c'), base_dep]}
unit_tests += {'condition': [files('test_condition.c'), base_dep]}
