custom_target(
  output: 'reverse.1',
  command: [find_program('python3'), files('manual.py'), reverse_exe],
  capture: true,
  install: true,
  install_dir: get_option('mandir') / 'man1',
)

install_data(
  'completion.bash',
  rename: 'reverse',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions',
)

manual_folder = get_option('datadir') / 'doc' / 'reverse'
install_data('../README.md', '../CHANGELOG.md', install_dir: manual_folder)
foreach folder : ['docs', 'examples']
  install_subdir('..' / folder, install_dir: manual_folder / folder, strip_directory: true)
endforeach
