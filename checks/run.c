#include "checks/run.h"

#include "arch/x86/frame.h"
#include "drivers/apic/tick.h"

void nmi_nested(void)
{
}

void tick_handle(const struct interrupt_frame *frame)
{
	(void)frame;
}

enum verdict run_refuse(const char *option, const char *message)
{
	log_record("error", "option=%s message=%s", QUOTED(option), QUOTED(message));
	log_line("1..0");
	log_sealed_record("end", "verdict=usage pass=0 fail=0 skip=0 untested=0");
	return VERDICT_USAGE;
}

enum verdict run_mode(const struct options *options)
{
	(void)options;
	log_line("1..0");
	log_sealed_record("end", "verdict=untested pass=0 fail=0 skip=0 untested=0");
	return VERDICT_UNTESTED;
}
