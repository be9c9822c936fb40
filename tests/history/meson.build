foreach name : ['frame_size', 'segment_parts']
  unit_tests += {name: [files('test_' + name + '.c'), history_dep]}
endforeach
executable('compare_accesses', 'compare_accesses.c', dependencies: history_dep)
