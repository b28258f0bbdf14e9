#include "kernel/source.h"

PER_CPU struct source *sources_by_delivery[2];

/* One store changes a list, so a handler sees it whole, before or after. */
void source_attach(struct source *source)
{
	struct source **head = this_cpu_ptr(sources_by_delivery[source->delivery]);

	source->next = *head;
	shared_write(*head, source);
}

void source_detach(struct source *source)
{
	struct source **link = this_cpu_ptr(sources_by_delivery[source->delivery]);

	while (*link != source)
		link = &(*link)->next;
	shared_write(*link, source->next);
}
