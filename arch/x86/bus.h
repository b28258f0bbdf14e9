/* Accesses of other widths than those in io.h, which only platform devices need. */
#pragma once

#include "arch/x86/io.h"

static inline void outsb(uint16_t port, const void *bytes, size_t count)
{
	asm volatile("rep outsb" : "+S"(bytes), "+c"(count) : "d"(port) : "memory");
}

static inline uint16_t inw(uint16_t port)
{
	uint16_t value;

	asm volatile("inw %1, %0" : "=a"(value) : "Nd"(port) : "memory");
	return value;
}

static inline void outw(uint16_t port, uint16_t value)
{
	asm volatile("outw %0, %1" : : "a"(value), "Nd"(port) : "memory");
}

static inline uint32_t inl(uint16_t port)
{
	uint32_t value;

	asm volatile("inl %1, %0" : "=a"(value) : "Nd"(port) : "memory");
	return value;
}

static inline void outl(uint16_t port, uint32_t value)
{
	asm volatile("outl %0, %1" : : "a"(value), "Nd"(port) : "memory");
}

static inline uint8_t mmio_read8(uintptr_t address)
{
	uint8_t value;

	asm volatile("movb %1, %0" : "=q"(value) : "m"(*(volatile uint8_t *)address) : "memory");
	return value;
}

static inline void mmio_write8(uintptr_t address, uint8_t value)
{
	asm volatile("movb %1, %0" : "=m"(*(volatile uint8_t *)address) : "q"(value) : "memory");
}

static inline uint16_t mmio_read16(uintptr_t address)
{
	uint16_t value;

	asm volatile("movw %1, %0" : "=q"(value) : "m"(*(volatile uint16_t *)address) : "memory");
	return value;
}

static inline void mmio_write16(uintptr_t address, uint16_t value)
{
	asm volatile("movw %1, %0" : "=m"(*(volatile uint16_t *)address) : "q"(value) : "memory");
}

/* AMD's family 10h takes a read of PCI's memory-mapped configuration space only into EAX. */
static inline uint32_t ecam_read32(uintptr_t address)
{
	uint32_t value;

	asm volatile("movl %1, %0" : "=a"(value) : "m"(*(volatile uint32_t *)address) : "memory");
	return value;
}

/* Completes earlier stores: before a WRMSR to the x2APIC, and after write-combined ones. */
static inline void bus_fence(void)
{
	asm volatile("mfence; lfence" : : : "memory");
}
