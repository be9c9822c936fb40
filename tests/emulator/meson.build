unit_tests += {'instructions': [files('cases.c', 'cpu.c', 'test_instructions.c'), emulator_dep]}
unit_tests += {'paper': [files('test_paper.c'), emulator_dep]}
