# Guests whose exits are known. Each starts in flat 32-bit mode at its own offset, and ends a round
# with HLT or with a write to ROUND_PORT.
	.code32
	.set ROUND_PORT, 0x513
	.set LAPIC, 0xfee00000
	.globl known

# A round: 5 writes to port 0x510, 2 reads of 0x511, 1 write to the slow port 0x512, 3 CPUID,
# 2 writes and 1 read of MSR 0x1fc, 4 MMIO writes, 1 MMIO read, 1 POPCNT on MMIO (which KVM cannot
# emulate) and 1 HLT.
known:
	mov $0x510, %dx
	.rept 5
	out %al, %dx
	.endr
read_ports:
	mov $0x511, %dx
	.rept 2
	in %dx, %al
	.endr
write_slow_port:
	mov $0x512, %dx
	out %al, %dx
query_cpuid:
	.rept 3
	mov $0x40000000, %eax
	cpuid
	.endr
touch_msr:
	mov $0x1fc, %ecx
	mov $8, %eax
	xor %edx, %edx
	wrmsr
	wrmsr
	rdmsr
touch_mmio:
	mov $0xd0000000, %ebx
	.rept 4
	mov %eax, 0x10(%ebx)
	.endr
	mov 0x20(%ebx), %eax
count_bits:
	popcnt 0x30(%ebx), %eax
rest:
	hlt
	jmp known

# A round: arms the in-kernel APIC's timer for 20 ms, and halts until it fires.
	.org 0x100
halt:
	lgdt gdt_pointer
	lidt idt_pointer
	movl $0x1ff, LAPIC + 0xf0	# enable
	movl $0xb, LAPIC + 0x3e0	# one tick a nanosecond
	movl $0x20, LAPIC + 0x320	# one shot, vector 0x20
arm_timer:
	mov $0x9000, %esp
	movl $20000000, LAPIC + 0x380
	sti
1:	hlt
	jmp 1b
on_timer:
	movl $0, LAPIC + 0xb0
	mov $ROUND_PORT, %dx
	out %al, %dx
	jmp arm_timer

# Writes port 0x510, then takes an exception that it has no handler for.
	.org 0x200
triple:
	lidt no_idt
	mov $0x510, %dx
	out %al, %dx
	int3

# An AMD hypervisor. In a round its own guest runs CPUID, which it intercepts, and writes port 0x510,
# which it does not. It also makes hypercall 1 and runs INVLPGA.
	.org 0x300
	.set VMCB, 0x10000
	.set PAGES, 0x12000
nested:
	movl $0x83, PAGES		# KVM allows VMRUN only with paging: one 4 MiB page
	mov $PAGES, %eax
	mov %eax, %cr3
	mov $0x10, %eax
	mov %eax, %cr4
	mov $0x80000011, %eax
	mov %eax, %cr0
	mov $0xc0000080, %ecx		# EFER.SVME
	rdmsr
	or $0x1000, %eax
	wrmsr
	mov $0xc0010117, %ecx		# the host save area
	mov $0x11000, %eax
	xor %edx, %edx
	wrmsr
	movl $1 << 18 | 1 << 31, VMCB + 0x0c	# intercept CPUID and shutdown
	movl $1, VMCB + 0x10		# and VMRUN
	movl $1, VMCB + 0x58		# ASID
	.irp segment, 0x400, 0x420, 0x430
	movl $0x0c930010, VMCB + \segment
	movl $-1, VMCB + \segment + 4
	.endr
	movl $0x0c9b0008, VMCB + 0x410
	movl $-1, VMCB + 0x414
	movl $0x1000, VMCB + 0x4d0	# EFER
	movl $0x11, VMCB + 0x558	# CR0
	movl $2, VMCB + 0x570		# RFLAGS
	movl $0x00070406, VMCB + 0x668	# PAT
	movl $0x00070406, VMCB + 0x66c
run_inner:
	movl $inner, VMCB + 0x578	# RIP
	mov $VMCB, %eax
	vmrun
	mov $1, %eax
	vmmcall
	mov $1, %ecx
	invlpga
	mov $ROUND_PORT, %dx
	out %al, %dx
	jmp run_inner
inner:
	mov $0x510, %dx
	out %al, %dx
	cpuid

	.balign 8
gdt:
	.quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff
idt:
	.fill 0x20, 8, 0
	.word on_timer, 8, 0x8e00, 0
gdt_pointer:
	.word 3 * 8 - 1
	.long gdt
idt_pointer:
	.word 0x21 * 8 - 1
	.long idt
no_idt:
	.fill 6

# Makes events as fast as it can: 1000 reads of an MSR, which KVM handles itself.
	.org 0x600
flood:
	mov $0x1fc, %ecx
	mov $100, %esi
1:	.rept 10
	rdmsr
	.endr
	dec %esi
	jnz 1b
	hlt
	jmp flood

# Waits for ever for a port to change.
	.org 0x700
poll:
	mov $0x511, %dx
1:	in %dx, %al
	jmp 1b

# Prints its last words on COM1, tells pvpanic, and spins.
	.org 0x800
panic:
	mov $0x3f8, %dx
	mov $last_words, %esi
	mov $last_words_end - last_words, %ecx
	rep outsb
	mov $0x505, %dx
	mov $1, %al
	out %al, %dx
1:	jmp 1b
last_words:
	.ascii "Kernel panic - not syncing: as asked\r\n"
last_words_end:
