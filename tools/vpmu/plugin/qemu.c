#include "qemu.h"

#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define ABOVE_APIC_PRIORITY 0x2000
#define CLOCK_VIRTUAL 1
#define OPAQUE_WORDS 128  /* room for a MemoryRegion, MemoryRegionOps or QEMUTimer */
#define CLOCK_BIAS_WORD 5 /* qemu_icount_bias in TimersState */
#define MARKER 0x76706d75
#define MARKER_VECTORS 0xf000 /* below those that QEMU takes for requests to leave its loop */
#define VECTOR_RESERVED 15
#define FIRST_INTERRUPT 32
#define LAST_INTERRUPT 255
#define EXCP_VMEXIT 0x100
#define BILLION 1000000000
#define ADVICE "Use Debian's QEMU 7.2, 10.0 or 11.1, or build one of those with --enable-modules"

struct version {
	int64_t major, minor, micro;
};

enum release {
	QEMU_7,
	QEMU_10,
	QEMU_11,
	RELEASES
};

static const struct {
	int major, minor, interface, general_registers;
} releases[RELEASES] = {{7, 2, 1, 16}, {10, 0, 2, 16}, {11, 1, 7, 32}};

struct byte_array {
	uint8_t *data;
	unsigned length;
};

struct memory_section {
	unsigned __int128 size;
	void *region;
	uint64_t rest[OPAQUE_WORDS];
};

struct qemu_functions qemu;
PLUGIN_EXPORT int qemu_plugin_version;

static struct {
	int (*read_x2apic)(void *apic, int index, uint64_t *value);
	int (*write_x2apic)(void *apic, int index, uint64_t value);
	void *instruction_data;
	struct byte_array *(*new_byte_array)(void);
	int (*read_register)(void *cpu, struct byte_array *value, int number);
	int (*write_register)(void *cpu, void *value, int number);
	void *(*spaces[2])(void);
	struct memory_section (*find_region)(void *parent, uint64_t address, uint64_t size);
	void (*init_region)(void *region, void *owner, const void *operations, void *data,
			    const char *name, uint64_t size);
	void (*add_region)(void *parent, uint64_t address, void *region, int priority);
	int (*read_region)(void *region, uint64_t offset, uint64_t *value, int log2_size,
			   uint64_t attributes);
	int (*write_region)(void *region, uint64_t offset, uint64_t value, int log2_size,
			    uint64_t attributes);
	int64_t (*clock)(int type);
	void (*init_timer)(void *timer, void *group, int type, int scale, int attributes,
			   void (*callback)(void *data), void *data);
	void (*lock)(const char *file, int line);
	void (*unlock)(void);
	int *use_icount;
	int64_t *timers_state;
	struct qemu_entry_points entry_points;
} inner;

static const struct {
	void *slot;
	/* NULL is the name in the release before, and "" that there is nothing of the kind. */
	const char *names[RELEASES];
} symbols[] = {
	{&qemu.get_cpu, {"qemu_get_cpu"}},
	{&qemu.run_later, {"async_run_on_cpu"}},
	{&qemu.leave_cpu_loop, {"cpu_exit"}},
	{&qemu.discard_translations, {"tb_flush", NULL, "queue_tb_flush"}},
	{&qemu.flush_jump_cache, {"tcg_flush_jmp_cache"}},
	{&qemu.on_reset, {"qemu_register_reset"}},
	{&qemu.access_memory, {"cpu_memory_rw_debug"}},
	{&qemu.cpuid, {"cpu_x86_cpuid"}},
	{&qemu.raise_exception, {"raise_exception_err_ra"}},
	{&qemu.has_intercept, {"cpu_svm_has_intercept"}},
	{&qemu.exit_if_intercepted, {"cpu_svm_check_intercept_param"}},
	{&qemu.read_tsc, {"cpu_get_tsc"}},
	{&qemu.request, {"cpu_interrupt"}},
	{&qemu.withdraw, {"cpu_reset_interrupt"}},
	{&qemu.next_request, {"x86_cpu_pending_interrupt"}},
	{&qemu.current_apic, {"cpu_get_current_apic"}},
	{&qemu.apic_base, {"cpu_get_apic_base"}},
	{&qemu.apic_highest_request, {"apic_get_highest_priority_irr"}},
	{&qemu.apic_acknowledge, {"apic_get_interrupt"}},
	{&qemu.set_timer, {"timer_mod_ns"}},
	{&qemu.cancel_timer, {"timer_del"}},
	{&qemu.x2apic_read, {"", "apic_msr_read", ""}},
	{&qemu.x2apic_write, {"", "apic_msr_write", ""}},
	{&inner.read_x2apic, {"", "", "apic_msr_read"}},
	{&inner.write_x2apic, {"", "", "apic_msr_write"}},
	{&inner.instruction_data, {"qemu_plugin_insn_data"}},
	{&inner.new_byte_array, {"g_byte_array_new"}},
	{&inner.read_register, {"x86_cpu_gdb_read_register"}},
	{&inner.write_register, {"x86_cpu_gdb_write_register"}},
	{&inner.spaces[MEMORY], {"get_system_memory"}},
	{&inner.spaces[PORTS], {"get_system_io"}},
	{&inner.find_region, {"memory_region_find"}},
	{&inner.init_region, {"memory_region_init_io"}},
	{&inner.add_region, {"memory_region_add_subregion_overlap"}},
	{&inner.read_region, {"memory_region_dispatch_read"}},
	{&inner.write_region, {"memory_region_dispatch_write"}},
	{&inner.clock, {"qemu_clock_get_ns"}},
	{&inner.init_timer, {"timer_init_full"}},
	{&inner.lock, {"qemu_mutex_lock_iothread_impl", "bql_lock_impl"}},
	{&inner.unlock, {"qemu_mutex_unlock_iothread", "bql_unlock"}},
	{&inner.use_icount, {"use_icount"}},
	{&inner.timers_state, {"timers_state"}},
	{&inner.entry_points.exception, {"x86_cpu_do_interrupt"}},
	{&inner.entry_points.interrupt, {"x86_cpu_exec_interrupt"}},
};

static struct version version;
static enum release release;

__attribute__((noreturn, format(printf, 1, 2))) static void refuse_qemu(const char *format, ...)
{
	va_list arguments;
	char reason[100];

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	if (version.major)
		fprintf(stderr, "vpmu: QEMU %d.%d.%d %s. " ADVICE "\n", (int)version.major,
			(int)version.minor, (int)version.micro, reason);
	else
		fprintf(stderr, "vpmu: this QEMU %s. " ADVICE "\n", reason);
	exit(EXIT_FAILURE);
}

/* QEMU reads qemu_plugin_version before it calls anything, and its own refusal gives no advice. */
__attribute__((constructor)) static void choose_interface(void)
{
	struct version **(*query)(void *error) = dlsym(RTLD_DEFAULT, "qmp_query_version");

	if (!query)
		refuse_qemu("is no system emulator that exports its internal functions");
	version = **query(NULL);
	while (version.major != releases[release].major || version.minor != releases[release].minor)
		if (++release == RELEASES)
			refuse_qemu("is not supported");
	qemu_plugin_version = releases[release].interface;
}

struct replacement {
	void *old, *new;
	unsigned count;
};

/* QEMU's table of CPU operations is constant, so it lies in the program's RELRO segment. */
static int replace_in_program(struct dl_phdr_info *program, size_t size, void *data)
{
	struct replacement *replacement = data;
	uintptr_t page_size = sysconf(_SC_PAGESIZE);

	(void)size;
	for (const ElfW(Phdr) *segment = program->dlpi_phdr;
	     segment < program->dlpi_phdr + program->dlpi_phnum; segment++) {
		void **words = (void **)(program->dlpi_addr + segment->p_vaddr);

		for (size_t i = 0; segment->p_type == PT_GNU_RELRO && i < segment->p_memsz / 8;
		     i++) {
			void *page = (void *)((uintptr_t)&words[i] & -page_size);

			if (words[i] != replacement->old ||
			    mprotect(page, page_size, PROT_READ | PROT_WRITE))
				continue;
			words[i] = replacement->new;
			mprotect(page, page_size, PROT_READ);
			replacement->count++;
		}
	}
	return 1; /* the program comes first, and no library matters */
}

static bool replace_function(void *old, void *new)
{
	struct replacement replacement = {old, new, 0};

	dl_iterate_phdr(replace_in_program, &replacement);
	return replacement.count == 1;
}

static int read_current_x2apic(int index, uint64_t *value)
{
	return inner.read_x2apic(qemu.current_apic(), index, value);
}

static int write_current_x2apic(int index, uint64_t value)
{
	return inner.write_x2apic(qemu.current_apic(), index, value);
}

void qemu_bind(struct qemu_entry_points *entry_points)
{
	for (size_t i = 0; i < sizeof(symbols) / sizeof(*symbols); i++) {
		const char *const *name = &symbols[i].names[release];

		while (!*name)
			name--;
		if (**name && !(*(void **)symbols[i].slot = dlsym(RTLD_DEFAULT, *name)))
			refuse_qemu("lacks %s", *name);
	}
	if (inner.read_x2apic) {
		qemu.x2apic_read = read_current_x2apic;
		qemu.x2apic_write = write_current_x2apic;
	}
	if (!replace_function(inner.entry_points.exception, entry_points->exception) ||
	    !replace_function(inner.entry_points.interrupt, entry_points->interrupt))
		refuse_qemu("hides its table of CPU operations, or another plugin has changed it");
	*entry_points = inner.entry_points;
}

void qemu_instruction_bytes(const struct qemu_plugin_insn *insn, uint8_t bytes[INSTRUCTION_MAX])
{
	size_t (*copy)(const struct qemu_plugin_insn *, void *, size_t) = inner.instruction_data;
	const void *(*locate)(const struct qemu_plugin_insn *) = inner.instruction_data;
	size_t size = qemu_plugin_insn_size(insn);

	size = size < INSTRUCTION_MAX ? size : INSTRUCTION_MAX;
	if (qemu_plugin_version > 1)
		copy(insn, bytes, size);
	else
		memcpy(bytes, locate(insn), size);
}

static void (*on_translation)(struct qemu_plugin_tb *tb);

static void pass_translation(void *first, void *second)
{
	on_translation(release >= QEMU_11 ? first : second);
}

void qemu_on_translation(uint64_t plugin, void (*callback)(struct qemu_plugin_tb *tb))
{
	on_translation = callback;
	qemu_plugin_register_vcpu_tb_trans_cb(plugin, pass_translation, NULL);
}

/* Searches from `start` to the end of the CPU's object, which is one allocation. */
static int *find_word(void *cpu, void *start, int value, const char *meaning)
{
	const int *end = (int *)cpu + malloc_usable_size(cpu) / sizeof(int);

	for (int *word = start; word < end; word++)
		if (*word == value)
			return word;
	refuse_qemu("does not keep %s in the CPU's object", meaning);
}

/* The state begins with RAX, so a marker in RAX shows where it lies in the CPU's object. */
struct x86_env *qemu_env_of(void *cpu)
{
	struct byte_array *saved = inner.new_byte_array();
	uint64_t marker = MARKER;

	inner.read_register(cpu, saved, RAX);
	inner.write_register(cpu, &marker, RAX);
	void *env = find_word(cpu, cpu, MARKER, "the registers");

	inner.write_register(cpu, saved->data, RAX);
	return env;
}

struct x86_state *qemu_state_in(struct x86_env *env)
{
	return (struct x86_state *)((uint64_t *)env + releases[release].general_registers);
}

/*
 * Where QEMU keeps a pending exception, in words: its vector in CPUState, and its error code in
 * CPUX86State, with exception_is_int after it. The first private exceptions show both by markers.
 * A vector is too short to be unique, so its place counts once two in a row were found there.
 */
static struct {
	size_t vector, code;
	bool known;
} pending;
static __thread int raised_vector;

void qemu_raise_private(struct x86_env *env, uintptr_t host_address)
{
	bool marks = !pending.known && !(qemu_state_in(env)->mode & MODE_GUEST);

	raised_vector = marks ? MARKER_VECTORS + (raised_vector + 1) % 256 : VECTOR_RESERVED;
	qemu.raise_exception(env, raised_vector, MARKER, host_address);
}

void qemu_note_private(void *cpu, struct x86_env *env)
{
	if (pending.known || raised_vector == VECTOR_RESERVED)
		return;
	size_t vector = find_word(cpu, cpu, raised_vector, "a pending exception") - (int *)cpu;

	pending.code = find_word(cpu, qemu_state_in(env) + 1, MARKER, "an error code") - (int *)env;
	pending.known = vector == pending.vector;
	pending.vector = vector;
}

bool qemu_repeats_injection(void *cpu, struct x86_env *env)
{
	int vector = ((const int *)cpu)[pending.vector];

	return pending.known && qemu_state_in(env)->mode & MODE_GUEST &&
	       vector >= FIRST_INTERRUPT && vector <= LAST_INTERRUPT &&
	       !((const int *)env)[pending.code + 1];
}

bool qemu_is_at_vmexit(void *cpu)
{
	return pending.known && ((const int *)cpu)[pending.vector] == EXCP_VMEXIT;
}

void *qemu_cover(const struct qemu_device *device, enum qemu_space space, uint64_t address,
		 uint64_t size)
{
	void *parent = inner.spaces[space](),
	     *beneath = inner.find_region(parent, address, size).region;

	if (!beneath || beneath == parent) {
		fprintf(stderr, "vpmu: this machine has no device at %#lx\n", address);
		exit(EXIT_FAILURE);
	}
	void *region = calloc(OPAQUE_WORDS, sizeof(uint64_t));
	void *operations = memcpy(calloc(OPAQUE_WORDS, sizeof(uint64_t)), device, sizeof(*device));

	inner.init_region(region, NULL, operations, NULL, NULL, size);
	inner.add_region(parent, address, region, ABOVE_APIC_PRIORITY);
	return beneath;
}

uint64_t qemu_read(void *device, uint64_t offset, unsigned size)
{
	uint64_t value = 0;

	inner.read_region(device, offset, &value, __builtin_ctz(size), 0);
	return value;
}

void qemu_write(void *device, uint64_t offset, uint64_t value, unsigned size)
{
	inner.write_region(device, offset, value, __builtin_ctz(size), 0);
}

int64_t qemu_now(void)
{
	return inner.clock(CLOCK_VIRTUAL);
}

bool qemu_counts_instructions(void)
{
	return *inner.use_icount;
}

void *qemu_new_timer(void (*callback)(void *data), void *data)
{
	void *timer = calloc(OPAQUE_WORDS, sizeof(uint64_t));

	inner.init_timer(timer, NULL, CLOCK_VIRTUAL, 1, 0, callback, data);
	return timer;
}

void qemu_stall(void *cpu, uint64_t nanoseconds)
{
	if (qemu_counts_instructions()) {
		inner.timers_state[CLOCK_BIAS_WORD] += (int64_t)nanoseconds;
		qemu.leave_cpu_loop(cpu); /* QEMU must work out again when the next timer is due */
		return;
	}
	struct timespec left = {(time_t)(nanoseconds / BILLION), (long)(nanoseconds % BILLION)};

	inner.unlock();
	while (nanosleep(&left, &left))
		continue;
	inner.lock(__FILE__, __LINE__);
}
