unit_tests += {'frame_size': [files('test_frame_size.c'), history_dep]}
