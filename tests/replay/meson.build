executable('check_replay', 'check_replay.c', dependencies: replay_dep)
