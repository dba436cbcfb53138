#!/bin/bash
# Real libvirt inside the lab, with domains like Nova's. It needs cgroup2 to be mounted, and /var to be writable.

start_libvirt() {
  local file
  # The user comes with libvirt's service, which the lab has no use for.
  echo libvirt-qemu:x:107:107::/:/bin/false | cat /etc/passwd - >/run/passwd
  echo libvirt-qemu:x:107: | cat /etc/group - >/run/group
  for file in passwd group; do mount --bind "/run/$file" "/etc/$file"; done
  mount -t tmpfs scratch /etc/libvirt
  mkdir -p /var/log/libvirt
  printf '%s\n' 'stdio_handler = "file"' 'security_driver = "none"' 'remember_owner = 0' >/etc/libvirt/qemu.conf
  echo 'auth_unix_rw = "none"' >/etc/libvirt/libvirtd.conf
  chmod 666 /dev/kvm
  # Otherwise it would start each QEMU on its PATH to learn what that can do.
  PATH=/nowhere /usr/sbin/libvirtd --daemon
  await test -S /run/libvirt/libvirt-sock
  export LIBVIRT_DEFAULT_URI=qemu:///system
}

# The layout is that of nova/virt/libvirt/config.py. The user and the flavor have names too.
# nova_metadata NAME PROJECT
nova_metadata() {
  cat <<XML
<nova:instance xmlns:nova="http://openstack.org/xmlns/libvirt/nova/1.1">
  <nova:package version="27.1.0"/>
  <nova:name>$1</nova:name>
  <nova:creationTime>2025-03-01 12:03:20</nova:creationTime>
  <nova:flavor name="m1.small"><nova:memory>256</nova:memory><nova:vcpus>1</nova:vcpus></nova:flavor>
  <nova:owner>
    <nova:user uuid="85bd45c0e3244c2f9b2c0f1a5d3c7e11">admin</nova:user>
    <nova:project uuid="d33b8c0e6f1a4b7c8d9e0f1a2b3c4d5e">$2</nova:project>
  </nova:owner>
</nova:instance>
XML
}

# domain_xml NAME MIB METADATA OS DEVICES
domain_xml() {
  cat <<XML
<domain type="kvm">
  <name>$1</name> <memory unit="MiB">$2</memory> <vcpu>1</vcpu> <metadata>$3</metadata>
  <os> <type machine="pc">hvm</type> $4 </os>
  <features> <acpi/> </features> <cpu mode="host-passthrough"/>
  <devices>
    <emulator>/usr/bin/qemu-system-x86_64</emulator>
    <controller type="usb" model="none"/> <memballoon model="none"/> $5
  </devices>
</domain>
XML
}
