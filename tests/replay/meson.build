executable('check_replay', 'check_replay.c', dependencies: replay_dep)
executable('compare_histories', 'compare_histories.c', dependencies: libreverse_dep)
