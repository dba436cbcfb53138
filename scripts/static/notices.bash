#!/bin/bash
# The part of build-static that says what the file holds, and under which licences.
# shellcheck disable=SC2154 # set by build-static and root.bash

# Prints "PACKAGE SOURCE VERSION" for one package of each source that is built in.
list_sources() {
  local package
  for package in "${libraries[@]%% *}"; do
    awk -v package="$package" '$1 == package {print; found = 1} END {exit !found}' "$root/versions" ||
      die "Debian has no package of the name $package"
  done | sort -u -k 2,2
}

# What --version prints after its first line.
contents() {
  echo "linked: statically, for $arch"
  echo "reads LTTng (CTF): no"
  echo "built in, from these source packages of Debian $suite:"
  awk '{print "  " $2, $3}' <<<"$built_in"
}

heading() { printf '\n\n======== %s ========\n\n' "$1"; }

notices() {
  local package source version licence files=()
  cat <<TEXT
The file kvmscope is a static program. It holds kvmscope's own code and that of these libraries:

$(awk '{print "  " $2 "=" $3}' <<<"$built_in")

Each is from Debian's source, unchanged. On Debian $suite, "apt-get source NAME=VERSION" fetches its source, and
Debian's snapshot archive keeps the versions that have been replaced.

glibc, libmicrohttpd, libseccomp and libtraceevent are used under the GNU LGPL 2.1, and the libelf of
elfutils under the LGPL 3.
You may change them and link the program again, and reverse engineer it to debug such changes. The
folder relink/ holds all that this takes, and its script "link" says how. Of GCC, only the runtime
libraries are built in, under the GCC Runtime Library Exception. libbpf is used under its BSD licence.

Each notice below covers a whole source package, and so also files that are not built in.
TEXT
  heading kvmscope
  cat "$project/LICENSE"
  while read -r package source version; do
    heading "$source $version"
    files+=("$root/usr/share/doc/$package/copyright")
    cat "${files[-1]}"
  done <<<"$built_in"
  # Debian's notices only point to the commonest licences.
  for licence in /usr/share/common-licenses/*; do
    grep -qE "common-licenses/${licence##*/}([^-.0-9]|\.?$|\. )" "${files[@]}" || continue
    heading "$licence"
    cat "$licence"
  done
}
