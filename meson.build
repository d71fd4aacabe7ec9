project(
  'fastml',
  'cpp',
  meson_version: '>=1.10',
  default_options: ['buildtype=release', 'cpp_std=c++17'],
)

py = import('python').find_installation(pure: false)
add_project_arguments('-fno-math-errno', language: 'cpp')

install_subdir(
  'fastml',
  install_dir: py.get_install_dir(),
  exclude_directories: ['__pycache__', '_kernels/__pycache__'],
)
subdir('fastml/_kernels')
