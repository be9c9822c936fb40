foreach name : ['__init__', 'adapter', 'breakpoints', 'main', 'protocol', 'stack', 'variables']
  plugin_files += fs.copyfile(name + '.py', install: true, install_dir: plugin_folder / 'python' / 'reverse_gdb' / 'dap')
endforeach
