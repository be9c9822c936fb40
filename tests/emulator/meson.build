unit_tests += {'instructions': [files('cases.c', 'cpu.c', 'logged.c', 'test_instructions.c'), [emulator_dep, recorder_dep]]}
unit_tests += {'paper': [files('test_paper.c'), emulator_dep]}
unit_tests += {'stores': [files('test_stores.c'), emulator_dep]}
