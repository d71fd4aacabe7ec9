# Cython runs once for each kernel NAME.pyx, and its output is compiled once for each CPU level.
kernels = [
  'ascent',
  'best_subset',
  'boost',
  'canonical',
  'descend',
  'distances',
  'expansion',
  'factorize',
  'folds',
  'grow',
  'hinges',
  'householder',
  'holdout',
  'kd_tree',
  'likelihoods',
  'linear',
  'margins',
  'moments',
  'nodes',
  'packing',
  'products',
  'quadratic',
  'quantiles',
  'ranks',
  'resample',
  'rescale',
  'scan',
  'screen',
  'smo',
  'softmax',
  'soundness',
  'spread',
  'subtrees',
  'tally',
  'target',
  'thresholds',
  'votes',
]

level_flags = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  level_flags += {'avx2': ['-march=x86-64-v3'], 'avx512': ['-march=x86-64-v4']}
endif

# GCC's path splitting turns the last `choose` of a loop into a branch, which cannot be guessed.
whole_paths = meson.get_compiler('cpp').get_supported_arguments('-fno-split-paths')
own_flags = {'descend': whole_paths, 'grow': whole_paths}

checks = get_option('bounds_checks').to_string('True', 'False')
cython = [
  find_program('cython', native: true),
  '--cplus',
  '-Xlanguage_level=3,cdivision=True,cpow=True,wraparound=False',
  f'-Xboundscheck=@checks@,initializedcheck=@checks@',
]

# Cython's memoryview support outweighs most kernels, so they share one copy of it.
py.extension_module(
  'cython_runtime',
  custom_target(output: 'cython_runtime.cpp', command: [cython, '--generate-shared=@OUTPUT@']),
  subdir: 'fastml/_kernels',
  install: true,
)

sources = {}
foreach name : ['cpu'] + kernels
  sources += {
    name: custom_target(
      input: f'@name@.pyx',
      output: f'@name@.cpp',
      depfile: f'@name@.cpp.dep',
      command: [cython, '--shared=fastml._kernels.cython_runtime', '-M', '@INPUT@', '-o', '@OUTPUT@'],
    ),
  }
endforeach

py.extension_module('cpu', sources['cpu'], subdir: 'fastml/_kernels', install: true)

foreach level, flags : level_flags
  if level not in get_option('cpu_levels')
    continue
  endif
  foreach name : kernels
    py.extension_module(
      name,
      sources[name],
      cpp_args: flags + own_flags.get(name, []),
      build_subdir: level,
      subdir: 'fastml/_kernels' / level,
      install: true,
    )
  endforeach
endforeach
