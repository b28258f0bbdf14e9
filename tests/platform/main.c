/* Drivers are set up once in a boot, so each test gets a process of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/unit.h"

extern const struct CMUnitTest __start_tests[], __stop_tests[];

int main(void)
{
	unsigned passed = 0, failed = 0;

	for (const struct CMUnitTest *test = __start_tests; test < __stop_tests; test++) {
		int status = 1;

		if (!fork())
			exit(_cmocka_run_group_tests(test->name, test, 1, NULL, NULL));
		wait(&status);
		++*(status ? &failed : &passed);
	}
	printf("%u passed, %u failed\n", passed, failed);
	return failed || !passed;
}
