executable('score', files('baseline.c', 'score.c'), dependencies: [symbols_dep, libreverse_dep, zydis])
