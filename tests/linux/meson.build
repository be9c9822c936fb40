numbers = custom_target(
  output: 'numbers.h',
  command: ['sh', '-c', '''"$@" -E -dM -include asm/unistd_64.h - < /dev/null |
                           awk '$2 ~ /^__NR_/ { printf "{%c%s%c, %s},", 34, substr($2, 6), 34, $3 }' ''',
            'sh', cc.cmd_array()],
  capture: true,
)
unit_tests += {'system_call_sizes': [[files('test_sizes.c'), numbers], [linux_dep, declare_dependency(include_directories: '.')]]}
unit_tests += {'system_calls': [files('test_system_calls.c'), linux_dep]}
