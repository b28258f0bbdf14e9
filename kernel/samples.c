#include "kernel/samples.h"

#include "kernel/memory.h"

struct raw_slot {
	uint64_t owner; /* The number of its sample, from 1. */
	struct raw_registers registers;
};

PER_CPU struct sample sample_buffer[SAMPLE_BUFFER_SIZE];
PER_CPU uint64_t samples_written;
static PER_CPU struct raw_slot *raw_slots;

void samples_enable_raw(void)
{
	if (!this_cpu_read(raw_slots))
		this_cpu_write(raw_slots,
			       memory_allocate(SAMPLE_BUFFER_SIZE * sizeof(struct raw_slot)));
}

struct raw_registers *sample_raw_slot(void)
{
	uint64_t written = this_cpu_read(samples_written);
	struct raw_slot *slot = &this_cpu_read(raw_slots)[(written - 1) % SAMPLE_BUFFER_SIZE];

	slot->owner = written;
	slot->registers.count = 0;
	return &slot->registers;
}

struct sample_reader samples_from_now(void)
{
	return (struct sample_reader){.next = this_cpu_read(samples_written)};
}

bool sample_read(struct sample_reader *reader, struct sample *sample, struct raw_registers *raw)
{
	const struct raw_slot *slots = this_cpu_read(raw_slots);

	while (reader->next != this_cpu_read(samples_written)) {
		uint64_t number = reader->next++, index = number % SAMPLE_BUFFER_SIZE;

		*sample = *this_cpu_ptr(sample_buffer[index]);
		if (raw && slots && slots[index].owner == number + 1)
			*raw = slots[index].registers;
		else if (raw)
			raw->count = 0;

		/* Judged after the copy, which an NMI may have torn. */
		uint64_t written = this_cpu_read(samples_written);

		if (written - number <= SAMPLE_BUFFER_SIZE)
			return true;
		reader->next = written - SAMPLE_BUFFER_SIZE;
		reader->overwritten += reader->next - number;
	}
	return false;
}
