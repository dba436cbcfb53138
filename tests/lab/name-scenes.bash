#!/bin/bash
# The scenes of platform-scenes that are about the platforms' names.
# shellcheck disable=SC2154 # set by platform-scenes

# Its guest computes for ever. A PAUSE lets the lab's other CPU have the emulator.
make_firmware() { { head -c 65520 /dev/zero && printf '\xf3\x90\xeb\xfc' && head -c 12 /dev/zero; } >/run/firmware; }

# Proxmox's and the jailer's command lines are from their sources. Only Proxmox's own QEMU knows -id.
scene_names() {
  mkdir -p /run/qemu-server /run/jail/dev
  qemu-system-x86_64 -accel kvm -name web -pidfile /var/run/qemu-server/100.pid -S -nodefaults -display none -m 16 &
  local proxmox=$!
  cp /run/bin/known_guest /run/jail/vmm
  cp -a /dev/kvm /run/jail/dev
  unshare --pid --fork chroot --userspec 123:100 /run/jail /vmm --id=551e7604-e35c --start-time-us=1 \
    -s 50000 1 1000000000 2>/dev/null &
  local jailer=$!
  await has_vcpu "$proxmox"
  await has_vcpu "$(pgrep -P "$jailer")"
  run vmid kvmscope why --vm 100,551e7604-e35c --for 200ms --save vmid.dat --json
  run unknown-vmid kvmscope why --vm 101
  kill -KILL "$(pgrep -P "$jailer")"
  end "$proxmox"
}

# create DOMAIN METADATA: it stays paused.
create() {
  domain_xml "$1" 16 "$2" '<loader type="rom">/run/firmware</loader>' '' >"$1.xml"
  echo "create $1.xml --paused;"
}

scene_libvirt() {
  make_firmware
  start_libvirt
  # Another tenant has an instance of the same name, and one is named after the first one's domain.
  virsh -q "$(create instance-0001e06e "$(nova_metadata 'web &amp; más' shop)"
    create instance-0001e06f "$(nova_metadata 'web &amp; más' N/A)"
    create instance-0001e070 "$(nova_metadata instance-0001e06e shop)"
    create shop_db-1 '<kubevirt xmlns="http://kubevirt.io"><uid/></kubevirt>')
    schedinfo instance-0001e06e --live --set vcpu_quota=20000; resume instance-0001e06e" >/dev/null
  slow_guest --name=instance-0001e06f sleep &
  local impostor=$!
  await test -s instance-0001e06f.ready
  # Nothing below may need an answer of libvirt's.
  kill -STOP "$(</run/libvirtd.pid)"
  run nova kvmscope why --vm 'shop/web & más' --for 2s --save nova.dat --json
  run ambiguous kvmscope why --vm 'web & más'
  run domain kvmscope why --vm instance-0001e06e --for 200ms --json
  run project kvmscope why --vm 'shop/*' --for 200ms --save project.dat --json
  run kubevirt kvmscope why --vm shop/db-1 --for 200ms --json
  cp "$results/old.db" names.db
  run all kvmscope top --collector bpf -n 2 -I 500ms --format prometheus --history names.db --record-time 0
  kill -CONT "$(</run/libvirtd.pid)"
  end "$impostor"
  cat /run/libvirt/qemu/*.xml /var/log/libvirt/qemu/*.log >libvirt.records
  virsh -q 'destroy instance-0001e06f; destroy instance-0001e070; destroy shop_db-1' >/dev/null
}
