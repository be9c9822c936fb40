unit_tests += {'triage': [files('test_triage.c'), libreverse_dep]}
