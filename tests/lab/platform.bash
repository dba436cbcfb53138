#!/bin/bash
# For the scenes of tests/cli/test_lab_platforms.py: a host with writable folders and a network.
for folder in /var/{tmp,lib,log,cache} /dev/shm; do mount -t tmpfs scratch "$folder"; done
ip link set lo up
chmod 666 /dev/kvm
mkdir /run/rootfs
cp /run/job/{slow_guest,hog} /run/rootfs

# ask NAME COMMAND...
ask() { run "$@" >"$1.out"; }
has_vcpu() { [[ $(readlink /proc/"$1"/fd/*) == *kvm-vcpu* ]]; }
fetch() { busybox wget -qO- "http://$1"; }
serves() { [[ $(fetch "$1/metrics") == *"$2"* ]]; }
