foreach name : ['frame_size', 'segment_parts']
  unit_tests += {name: [files('test_' + name + '.c'), history_dep]}
endforeach
