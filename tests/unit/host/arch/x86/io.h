/* The host's arch/x86/io.h: tests/unit/host/machine.c answers for the hardware. */
#pragma once

#include "arch/x86/bits.h"

struct cpuid {
	uint32_t eax, ebx, ecx, edx;
};

struct cpuid cpuid(uint32_t leaf, uint32_t subleaf);
uint64_t rdmsr(uint32_t msr);
void wrmsr(uint32_t msr, uint64_t value);
uint64_t rdpmc(uint32_t index);
uint64_t rdtsc(void);

bool try_rdmsr(uint32_t msr, uint64_t *value);
bool try_wrmsr(uint32_t msr, uint64_t value);
bool try_rdpmc(uint32_t index, uint64_t *value);

uint8_t inb(uint16_t port);
void outb(uint16_t port, uint8_t value);
uint32_t mmio_read32(uintptr_t address);
void mmio_write32(uintptr_t address, uint32_t value);

void cpu_relax(void);
void cpu_spin(uint64_t turns);

bool irq_enabled(void);
void irq_enable(void);
bool irq_disable(void);
void irq_restore(bool were_enabled);
