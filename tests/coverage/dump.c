/*
 * Linked into the coverage image. After the last record it sends each .gcda file to QEMU's debug
 * console, as a name, a NUL, a 32-bit length and the bytes.
 */
#include <gcov.h>

#include "arch/x86/cpu.h"
#include "arch/x86/io.h"
#include "kernel/text.h"

#define DEBUG_CONSOLE_PORT 0xe9

extern const struct gcov_info *const gcov_info_start[], *const gcov_info_end[];

static struct {
	uint32_t length;
	uint8_t bytes[1 << 18];
} file;

/* libgcov refers to these. It needs the last two only for value profiles, which are off. */
void __gcov_merge_add(void) /* NOLINT: libgcov's name. */
{
}

_Noreturn void abort(void)
{
	cpu_stop();
}

void *mmap(void)
{
	abort();
}

static void send(const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		outb(DEBUG_CONSOLE_PORT, ((const uint8_t *)bytes)[i]);
}

static void send_name(const char *name, void *unused)
{
	(void)unused;
	send(name, strlen(name) + 1);
}

static void append(const void *bytes, unsigned length, void *unused)
{
	(void)unused;
	if (length > sizeof(file.bytes) - file.length)
		abort();
	memcpy(file.bytes + file.length, bytes, length);
	file.length += length;
}

__attribute__((destructor)) static void send_counters(void)
{
	for (size_t i = 0; &gcov_info_start[i] != gcov_info_end; i++) {
		file.length = 0;
		__gcov_info_to_gcda(gcov_info_start[i], send_name, append, NULL, NULL);
		send(&file, sizeof(file.length) + file.length);
	}
}
