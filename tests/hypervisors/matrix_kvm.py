"""make matrix: every Linux, in settings that hold each pair of CPU count, watchdog and irqchip."""

import pytest

from findings import assert_fails_as_known, assert_storm_holds

# The Linux, its arguments and its known failures
HOSTS = {
    "5.10": ("5.10", "", "kvm-5.10"),
    "6.1": ("6.1", "", "kvm-6.1"),
    "6.12": ("6.12", "", "kvm-6.12"),
    "newest": ("newest", "", "kvm-6.12"),
    "mediated": ("newest", "kvm_amd.enable_mediated_pmu=1", None),
}
SETTINGS = [
    "1cpu", "1cpu-watchdog-split-v1", "2cpus-watchdog", "2cpus-split-v1", "4cpus",
    "4cpus-watchdog-split",
]  # v1 is the profile without PerfMonV2.
# They need every counter at once, and the watchdog holds one.
ONE_SHORT = ("counter.together", "pmi.simultaneous", "pmi.staggered")


def has_watchdog(host, setting):
    """KVM refuses the mediated PMU beside one."""
    return "watchdog" in setting and host != "mediated"


def profile(host, setting):
    """KVM refuses the mediated PMU without PerfMonV2 too."""
    return "amd" if "v1" in setting and host != "mediated" else "amd-v2"


def words(build, host, setting):
    linux, arguments, _ = HOSTS[host]
    return [
        "--host-kernel", build / f"hosts/linux-{linux}", "--cpus", setting[0],
        "--host-args", f"{arguments} nmi_watchdog={has_watchdog(host, setting):d}",
        "--pmu", profile(host, setting),
    ]


def qemu_words(setting):
    return ["-machine", "kernel-irqchip=split"] * ("split" in setting)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("setting", SETTINGS)
def test_storm(run, build, host, setting):
    assert_storm_holds(run, *words(build, host, setting), qemu=qemu_words(setting))


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("setting", SETTINGS)
def test_suite(run, build, host, setting):
    assert_fails_as_known(
        run, HOSTS[host][2], *words(build, host, setting), qemu=qemu_words(setting),
        untested=ONE_SHORT * has_watchdog(host, setting),
    )


@pytest.mark.parametrize("seed", range(1, 21))
def test_noise_changes_no_result(run, seed):
    assert_fails_as_known(run, "kvm-6.12", "--target", "emulated-kvm", "--noise", str(seed),
                          f"seed={seed}")
