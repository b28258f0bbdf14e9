#include "checks/runner/shared_vector.h"

#include "kernel/lock.h"
#include "kernel/panic.h"

uint8_t shared_vector(uint8_t *vector, vector_handler *handler)
{
	static struct lock lock;

	if (shared_read(*vector))
		return *vector;
	lock_take(&lock);

	int allocated = *vector ? *vector : vector_allocate(handler);

	if (allocated < 0)
		panic("no vector is left for a check");
	shared_write(*vector, allocated);
	lock_release(&lock);
	return allocated;
}
