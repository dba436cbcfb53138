#!/bin/bash
# The part of build-static that fetches the libraries. They are unpacked into $root through an apt
# state of its own, so that this machine gains no package, architecture or source.
# shellcheck disable=SC2154 # set by build-static

# The checksum gives a new root to a new list of libraries, or a new way to build them.
work=$project/build-static/work/$suite-$arch-$(cat - "${BASH_SOURCE[0]}" <<<"${libraries[*]}" | cksum | cut -d ' ' -f 1)
root=$work/root
apt=$work/apt

private_apt() {
  apt-get -qq -c "$apt/config" "$@" >&2 || { say "apt's mirror cannot supply: $*" && exit 77; }
}

# It keeps this machine's mirrors, keys and proxy, but not the hooks that act on this machine.
configure_apt() {
  mkdir -p "$apt"/{lists,archives}/partial "$apt/empty"
  touch "$apt/status"
  # shellcheck disable=SC2016 # apt's variables
  apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' |
    sed -nE "/ $suite(-updates|-security)? main$/ s/.*/deb &\ndeb-src &/p" | sort -u >"$apt/sources.list"
  [[ -s $apt/sources.list ]] || die "apt has no source for Debian's $suite"
  cat >"$apt/config" <<CONFIG
#clear APT::Update;
#clear APT::Architectures;
#clear DPkg;
APT { Architecture "$debian_arch"; Architectures { "$debian_arch"; }; Sandbox::User "$(id -un)"; };
Acquire { Languages "none"; Retries "3"; };
Dir::Etc { SourceList "$apt/sources.list"; SourceParts "$apt/empty"; };
Dir::State { Lists "$apt/lists"; Status "$apt/status"; extended_states "$apt/extended_states"; };
Dir::Cache "$apt";
Dir::Cache::Archives "$apt/archives";
CONFIG
}

# Leaves a line "PACKAGE SOURCE VERSION" for each package in TREE/versions.
# unpack_libraries TREE
unpack_libraries() {
  local file link
  private_apt install --download-only --no-install-recommends "${libraries[@]%% *}"
  mkdir -p "$1"/usr/{lib,lib64}
  ln -s usr/lib usr/lib64 "$1"
  for file in "$apt"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$file" | tar -xC "$1" --keep-directory-symlink
    # shellcheck disable=SC2016 # dpkg's variables
    dpkg-deb -W --showformat '${Package} ${source:Package} ${source:Version}\n' "$file"
  done >"$1/versions"
  # The linker would follow an absolute link out of the root.
  find "$1" -lname '/*' | while read -r link; do ln -sfnr "$1$(readlink "$link")" "$link"; done
  # On x86-64, libm.a is a script that names the archive by an absolute path.
  find "$1/usr/lib" -name 'libm-2.*.a' -execdir cp {} libm.a ';'
}

# Unpacks the source of a package of the tree into a folder of that name.
# fetch_source TREE PACKAGE
fetch_source() {
  local source
  source=$(awk -v package="$2" '$1 == package {print $2 "=" $3}' "$1/versions")
  private_apt source --download-only "$source"
  dpkg-source -q --no-check -x "${source%=*}"_*.dsc "$2"
}

# Debian has no static Zydis or fmt, and its libmicrohttpd would bring all of GnuTLS along. Zydis needs
# only Zycore's headers.
# build_missing_archives TREE
build_missing_archives() (
  local options=(--sysroot="$1" -O2 -ffunction-sections -fdata-sections -c) into=$1/usr/lib/$triplet
  mkdir "$apt/source"
  cd "$apt/source" || exit
  fetch_source "$1" libmicrohttpd-dev
  (cd libmicrohttpd-dev &&
    ./configure --host="$triplet" CC="$triplet-gcc --sysroot=$1" CFLAGS='-Os -ffunction-sections -fdata-sections' \
      --disable-{shared,https,bauth,dauth,postprocessor,httpupgrade,messages,curl,dependency-tracking} \
      --with-pic --without-gnutls && make -j2 -C src/microhttpd libmicrohttpd.la) &>log || die "$(tail log)"
  cp libmicrohttpd-dev/src/microhttpd/.libs/libmicrohttpd.a "$into"
  fetch_source "$1" libzydis-dev
  "$triplet-gcc" "${options[@]}" -DZYDIS_STATIC_BUILD -DZYCORE_STATIC_BUILD -Ilibzydis-dev/{include,src} \
    libzydis-dev/src/*.c
  "$triplet-ar" rcs "$into/libZydis.a" ./*.o
  # Compiling fmt's header-only form once, and not into each of our objects, lets those stay as they are.
  "$triplet-g++" "${options[@]}" -std=c++20 -DFMT_HEADER_ONLY -fkeep-inline-functions \
    -x c++ - -o fmt.o <<<'#include <fmt/format.h>'
  "$triplet-ar" rcs "$into/libfmt.a" fmt.o
)

make_root() {
  say "fetching the libraries for $arch"
  rm -rf "$work"
  configure_apt
  private_apt update --error-on=any
  unpack_libraries "$root.new"
  build_missing_archives "$root.new"
  rm -rf "$apt"
  mv "$root.new" "$root"
}
