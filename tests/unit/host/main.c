/* Runs the program's TESTs, or those that match the glob in its argument. */
#include "tests/unit/unit.h"

extern const struct CMUnitTest __start_tests[], __stop_tests[];

int main(int count, char **arguments)
{
	size_t bytes = (uintptr_t)__stop_tests - (uintptr_t)__start_tests;

	if (count > 1)
		cmocka_set_test_filter(arguments[1]);
	return _cmocka_run_group_tests(arguments[0], __start_tests, bytes / sizeof(*__start_tests),
				       NULL, NULL) != 0;
}
