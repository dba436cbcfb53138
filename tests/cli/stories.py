"""Scenarios that several tests and the fuzzers' seeds share."""
import random

from builder import MS, US, Trace

ARM64 = {"kvm:kvm_exit": "int ret, u32 esr_ec, long vcpu_pc", "kvm:kvm_entry": "long vcpu_pc",
         "kvm:kvm_wfx_arm64": "long vcpu_pc, bool is_wfe"}


def random_story(seed, exits=300, **options):
    """Three vCPUs that wander over four CPUs, with every kind of detail and one gap."""
    chance = random.Random(seed)
    trace = Trace(**options).on(comms={thread: b"vmm" for thread in (10, 11, 12)})
    gap_at = chance.randrange(exits)
    for number in range(exits):
        vcpu = chance.randrange(3)
        trace.on(thread=10 + vcpu, cpu=chance.randrange(4)).wait(chance.randrange(1, 50) * US)
        kind = chance.choice([30, 49, 32, 12, 1])
        port = chance.choice([0x70, 0x3F8])
        trace.exit(kind, rip=0x1000 + kind, vcpu_id=vcpu, info1=port << 16).wait(US)
        if kind == 30:
            trace.event("kvm_pio", rw=1, port=port).wait(US).to_vmm(2).wait(9 * US).event("kvm_fpu", load=1)
        elif kind == 49:
            trace.emulate("89 07").wait(US).event("kvm_mmio", type=2, gpa=0xFE000000 + port)
        elif kind == 32:
            trace.event("kvm_msr", write=1, ecx=chance.choice([0x6E0, 0x830]), data=number)
        elif kind == 12:
            trace.wait(2 * MS).on(cpu=chance.randrange(4)).event("kvm_vcpu_wakeup", ns=MS)
        if number == gap_at:
            trace.lose(7)
        trace.wait(chance.randrange(1, 20) * US).entry(vcpu)
    return trace
