# `./dev sanitize` and `./dev fuzz` build these, with the coverage counters that libFuzzer steers by.
if get_option('c_args').contains('-fsanitize=fuzzer-no-link')
  foreach name, needs : {'dump': [], 'import': [], 'log': dump_dep, 'remote': gdbplugin_dep}
    executable('fuzz_' + name, 'fuzz_' + name + '.c', 'harness.c',
               dependencies: [base_dep, libreverse_dep, needs], link_args: '-fsanitize=fuzzer')
  endforeach
endif
