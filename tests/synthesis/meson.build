# For test_plain_cores.py.
executable('follow_path', 'follow_path.c', dependencies: synthesis_dep)
