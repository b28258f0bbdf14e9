# The part of the checks that is pure arithmetic also runs on the host.

UNIT_SOURCES += checks/timer/series.c
