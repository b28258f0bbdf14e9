/* The host's arch/x86/bus.h: tests/platform/board.c answers for the hardware. */
#pragma once

#include "arch/x86/io.h"

void outsb(uint16_t port, const void *bytes, size_t count);
uint16_t inw(uint16_t port);
void outw(uint16_t port, uint16_t value);
uint32_t inl(uint16_t port);
void outl(uint16_t port, uint32_t value);
uint8_t mmio_read8(uintptr_t address);
void mmio_write8(uintptr_t address, uint8_t value);
uint16_t mmio_read16(uintptr_t address);
void mmio_write16(uintptr_t address, uint16_t value);
#define ecam_read32 mmio_read32
void bus_fence(void);
