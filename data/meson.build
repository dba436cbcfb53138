# The script embeds every file in these folders, so a new table needs no line here.
embedded_tables = custom_target(
  output: 'tables.cpp',
  depfile: 'tables.d',
  command: [
    find_program('../scripts/embed-data'),
    '@OUTPUT@',
    '@DEPFILE@',
    meson.current_source_dir(),
    ['devices', 'exit_reasons', 'history', 'html', 'names', 'text'],
  ],
)

install_data(
  'history/history.sql',
  'monitoring/alerts.yml',
  'monitoring/dashboard.json',
  'monitoring/listen.conf',
)
install_data('monitoring/kvmscope.service', install_dir: 'lib/systemd/system')
install_data(
  'completion/kvmscope.bash',
  rename: 'kvmscope',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
# Debian's zsh looks for a package's functions elsewhere than for local ones.
zsh_folder = get_option('prefix') == '/usr' ? 'vendor-completions' : 'site-functions'
install_data('completion/_kvmscope', install_dir: get_option('datadir') / 'zsh' / zsh_folder)
