# The whole firmware of a QEMU `pc` that has a virtio disk in slot 3. It gives the disk its addresses
# and makes a known number of accesses, which a real firmware would take many seconds to get to.
        .set BASE, 0xffff0000
        .set LEGACY, 0xc000
        .set MODERN, 0xe0000000
        .set LAPIC, 0xfee00000

        .include "pci_config.s"

        .text
        .code16
start:  lgdtl %cs:gdt_pointer - start
        mov %cr0, %eax
        or $1, %al
        mov %eax, %cr0
        ljmpl $8, $(BASE + flat - start)

        .code32
flat:   mov $16, %ax
        mov %ax, %ds
        mov %ax, %ss
        configure 0x10, LEGACY
        configure 0x20, MODERN
        configure 0x04, 3               # answer to ports and to memory

        .rept 5
        movb MODERN + 0x14, %al         # device_status
        .endr
        .rept 7
        movw $0, MODERN + 0x3000        # queue 0
        .endr
        .rept 3
        movw $1, MODERN + 0x3004        # queue 1
        .endr
        mov $LEGACY + 0x10, %dx
        mov $1, %ax
        .rept 4
        out %ax, %dx                    # queue 1
        .endr

# From here on it reads isr_status ten times a second, for those who come later.
        lidt BASE + idt_pointer - start
        movl $0x1ff, LAPIC + 0xf0       # switch it on
        movl $0x20020, LAPIC + 0x320    # periodic, with vector 0x20
        movl $50000000, LAPIC + 0x380
tick:   mov $0x8000, %esp
        movb MODERN + 0x1000, %al
        movl $0, LAPIC + 0xb0           # end of interrupt
        sti
1:      hlt
        jmp 1b

        .balign 8
gdt:    .quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff
idt:    .fill 0x20, 8, 0
        .word tick - start, 8, 0x8e00, BASE >> 16
gdt_pointer:
        .word 23
        .long BASE + gdt - start
idt_pointer:
        .word 0x21 * 8 - 1
        .long BASE + idt - start

        .org 0xfff0
        .code16
        jmp start
        .org 0x10000
