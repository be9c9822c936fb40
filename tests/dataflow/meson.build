unit_tests += {'operation': [files('test_operation.c'), dataflow_dep]}
unit_tests += {'inference': [files('test_inference.c'), dataflow_dep]}
