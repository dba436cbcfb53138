# The whole firmware of a QEMU `pc` with a PCI serial port in slot 3. It wakes the other CPUs, which
# each write port 0x510 once. Then it reads what is typed at COM1, at that port and on the keyboard, and
# answers each byte with a star on COM1.
        .set COM1, 0x3f8
        .set ON_PCI, 0xc048

        .include "pci_config.s"

        .macro take status, data
        mov $\status, %dx
        in %dx, %al
        test $1, %al
        jz 1f
        mov $\data, %dx
        in %dx, %al
        mov $COM1, %dx
        mov $'*', %al
        out %al, %dx
1:
        .endm

        .text
        .code16
other:  mov $0x510, %dx
        out %al, %dx
        hlt

start:  mov $0x1b, %ecx                 # switch to the x2APIC
        rdmsr
        or $0xc00, %ax
        wrmsr
        mov $0x830, %ecx
        xor %edx, %edx
        mov $0xc4500, %eax              # INIT to all the others
        wrmsr
        mov $0xc46f0, %eax              # start them at 0xf0000, where this file also appears
        wrmsr
        configure 0x10, ON_PCI
        configure 0x04, 1               # answer to ports

poll:   take COM1+5, COM1
        take ON_PCI+5, ON_PCI
        take 0x64, 0x60
        mov $300000, %ecx               # which keeps the recordings small
2:      dec %ecx
        jnz 2b
        jmp poll

        .org 0xfff0
        jmp start
        .org 0x10000
