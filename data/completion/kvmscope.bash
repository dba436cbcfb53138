# shellcheck shell=bash
_kvmscope() {
  local typed=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$typed"
  [[ $typed != *[[:space:]] ]] || words+=("")
  mapfile -t COMPREPLY < <("$1" __complete "${words[@]:1}" 2>/dev/null | cut -f 1)
  if [[ ${COMPREPLY[0]:-} == :files ]]; then
    COMPREPLY=()
    compopt -o default
  elif [[ ${COMPREPLY[0]:-} == *= ]]; then
    compopt -o nospace
  fi
}
complete -F _kvmscope kvmscope
