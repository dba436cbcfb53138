# Writes a register in the configuration space of the PCI device in slot 3.
        .macro configure register, value
        mov $0xcf8, %dx
        mov $(0x80000000 | 3 << 11 | \register), %eax
        out %eax, %dx
        mov $0xcfc, %dx
        mov $\value, %eax
        out %eax, %dx
        .endm
