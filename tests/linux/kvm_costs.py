"""What a PMI costs under a real KVM: the instructions of guest and host together."""

from dataclasses import dataclass, replace

from pmicheck.hosts.kvm import Kvm
from pmicheck.machine import Machine

from costs import RARELY, run_pmicheck, spin
from guests import BUILD, QEMU, LinuxMachine, pmicheck, run_to_end

PROFILE = "amd-v2"
HOSTS = BUILD / "hosts"
GUEST = HOSTS / "linux-6.12"
# The ROM with which the host's QEMU starts a bzImage. pmicheck's ELF needs none.
LOADER = HOSTS / "qemu10/root/usr/share/qemu/linuxboot_dma.bin"
# Linux lowers its limit when PMIs are slow, and throttles a period much shorter than this.
PERIOD = 1_000_003
MILLISECONDS, REPEATS = 100, 5
COUNTERS = (1, 4)
TARGET_SHARE = 0.5
HANDLER_INSTRUCTIONS_MAX = 500
DISTRIBUTION_STEP = 1 / 64


class LinuxGuest(LinuxMachine):
    def files(self):
        return [self.kernel, self.images / "linux/initrd", LOADER]


class ProbeGuest(Machine):
    def _image_file(self):
        return self.images / "probe.elf"


def is_explained_by(accesses, cost):
    """Whether `cost` is that of the bare accesses and a handler. One more exit would not be."""
    rounding = DISTRIBUTION_STEP * accesses
    return -rounding <= cost - accesses <= HANDLER_INSTRUCTIONS_MAX + rounding


def linux_cost(quiet, sampled, counters):
    """From the jobs of each kind. Whatever else the host does only adds, so the fastest counts."""
    if any(job["throttles"] for job in sampled):
        raise RuntimeError("Linux throttled its sampling")
    idle, busy = (min(jobs, key=lambda job: job["ns"]) for jobs in (quiet, sampled))
    return (busy["ns"] - idle["ns"]) / (busy["samples"] / counters - idle["samples"])


@dataclass(frozen=True)
class Host:
    name: str
    kernel: str
    arguments: str

    def _run(self, machine, run):
        host = Kvm(BUILD, [HOSTS / self.kernel], self.arguments)
        return run(replace(machine, target="emulated-kvm", host=host), counted=False)

    def on_pmicheck(self):
        """A cost for each number of counters. A cycle of the TSC is one instruction."""
        def cost(counters):
            run = self._run(pmicheck(PROFILE, f"mode=bench counters={counters}"), run_pmicheck)
            return next(each["median"] for each in run.records("measure")
                        if each["name"] == "pmi.cost")

        return [cost(counters) for counters in COUNTERS]

    def floors(self):
        """By the names of the handlers in tests/probe/floors.c."""
        probe = ProbeGuest(BUILD, "checks=floors", profile=PROFILE, boot="kernel", qemu=QEMU)
        records = self._run(probe, run_to_end).records("floor")
        if any(not each["rounds"] or each["nmis"] != each["rounds"] for each in records):
            raise RuntimeError("a floor is none unless each round of overflows is one NMI")
        return {each["name"]: each["median"] for each in records}

    def on_linux(self):
        [kernel] = GUEST.glob("boot/vmlinuz-*")
        events = [f"period={RARELY}", *(f"period={PERIOD},counters={n}" for n in COUNTERS)]
        machine = LinuxGuest(
            BUILD, " ".join(spin(f"cycles,{event}", MILLISECONDS) for event in events * REPEATS),
            profile=PROFILE, board="q35", qemu=QEMU, extra=["-L", str(LOADER.parent)],
            kernel=kernel, lapic_timer=True,
        )
        jobs = self._run(machine, run_to_end).records("job")
        quiet, *sampled = (jobs[first::len(events)] for first in range(len(events)))
        return [linux_cost(quiet, each, n) for each, n in zip(sampled, COUNTERS, strict=True)]


KVM_HOSTS = [
    Host("KVM 6.12", "linux-6.12", ""),
    Host("mediated KVM", "linux-newest", "kvm_amd.enable_mediated_pmu=1"),
]
