"""Linux with kvm_amd, and QEMU 10 in it: 7.2 would hide PerfMonV2 from its guest."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from ..machine import Machine, product
from ..verdict import UsageError
from .host import Host, Symptom, fetched
from .initramfs import Initramfs
from .linux import LINUX_WARNS, SHORTCUTS, Linux, slimmed

DEFAULT_LINUX = "linux-6.12"
COMMAND_LINE_MAX = 2047
MEGABYTES = 512
MEGABYTES_PER_CPU = 16
SETTINGS = (
    "console=ttyS1,115200 earlyprintk=ttyS1,115200 loglevel=5 printk.time=1 panic=-1 oops=panic "
    "nokaslr mitigations=off tsc=reliable nmi_watchdog=0 retain_initrd"
)
FIRMWARE = (
    "seabios/bios-256k.bin", "seabios/vgabios-stdvga.bin", "qemu/kvmvapic.bin", "qemu/pvh.bin",
    "qemu/qboot.rom",
)


def _words(words: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(word) + b"\0" for word in words)


class Kvm(Host):
    symptoms = (
        Symptom(r"Oops: |general protection fault|Kernel panic|PANIC: ", "incomplete", "crashed"),
        Symptom(r"^init: cannot (open|turn on) /sys/module/|^init: cannot trace |"
                r"kvm\w*: (unknown parameter|.* invalid for parameter)", "usage",
                "refused its arguments"),
        Symptom(r"^init: cannot open /dev/kvm", "incomplete",
                "has no KVM (--host-kernel needs kvm_amd, built in or with its modules)"),
        Symptom(r"^init: cannot ", "incomplete", "could not start its guest"),
        Symptom(r"^init: QEMU was killed|^KVM internal error|^KVM: entry failed|^error: kvm run",
                "incomplete", "lost its guest"),
        Symptom(r"^qemu-system-x86_64: (?!warning: |info: )", "usage", "could not start its guest"),
        Symptom(LINUX_WARNS, "fail", "warned"),
    )
    started, finished = "init: starting QEMU", "reboot: "
    halted = b"---[ end Kernel panic"  # One that comes before panic= is read.

    def __init__(self, images: Path, kernel: Sequence[Path], arguments: str) -> None:
        qemu = fetched(images, "qemu10", *[DEFAULT_LINUX] * (not kernel)) / "root/usr"
        linux = Linux(kernel or [fetched(images, DEFAULT_LINUX)], ["kvm_amd"])
        self._command_line = f"{SETTINGS} {SHORTCUTS} {arguments}".rstrip()
        if len(self._command_line.encode()) > COMMAND_LINE_MAX:
            raise UsageError(f"--host-args is too long: Linux takes {COMMAND_LINE_MAX} characters")
        mediated = any(path.endswith("/enable_mediated_pmu") for path in self._switches())
        self.name = f"linux-{linux.release}" + "-mediated" * mediated
        self._qemu = qemu / "bin/qemu-system-x86_64"
        self._root = root = Initramfs()
        for folder in ("/dev", "/proc", "/sys", "/tmp"):
            root.add_folder(PurePath(folder))
        root.add("/init", product(images, "kvm-init"))
        root.copy(self._qemu)
        root.add_libraries(self._qemu, [qemu / "lib/x86_64-linux-gnu"])
        for name in FIRMWARE:
            root.add(f"/firmware/{PurePath(name).name}", qemu / "share" / name)
        loads = []
        for name, module in linux.modules.items():
            slim = slimmed(module, name)
            root.add(f"/{name}.ko", Path(slim.path))
            loads += [f"/{name}.ko", " ".join(map("".join, self._parameters(name).items()))]
        root.add("/modules", _words(loads))
        root.add("/switches", _words(self._switches()))
        root.mark()
        self._kernel = linux.image()

    def _parameters(self, module: str) -> dict[str, str]:
        """Linux leaves those of loadable modules to whoever loads them. A later word wins."""
        words = re.findall(r" ([\w-]+)\.([\w-]+)(=\S*)?", self._command_line)
        return {
            key.replace("-", "_"): value for name, key, value in words
            if name.replace("-", "_") == module
        }

    def _switches(self) -> list[str]:
        """Those of KVM that are asked to be on, by their paths in the host."""
        return [
            f"/sys/module/{module}/parameters/{key}" for module in ("kvm", "kvm_amd")
            for key, value in self._parameters(module).items()
            if value.lower() in ("", "=1", "=y", "=yes", "=on", "=true")
        ]

    def options(self) -> list[str]:
        watchdog = re.findall(r" nmi_watchdog=(?:\S*,)?([01])\b", self._command_line)[-1]
        return super().options() + ["host_watchdog=on"] * int(watchdog)

    def arguments(self, machine: Machine) -> list[str]:
        # Nobody sees the screen. It and SeaBIOS would cost thousands of exits.
        lean = ["-vga", "none", *["-bios", "qboot.rom"] * (machine.boot == "kernel")]
        guest = replace(
            machine, host=None, target="kvm", qemu=str(self._qemu),
            extra=["-L", "/firmware", *lean, *machine.extra],
        )
        self._root.rewind()
        for path in guest.files():
            self._root.copy(path)
        self._root.add("/command", _words(guest.command()))
        return [
            "-m", str(MEGABYTES + MEGABYTES_PER_CPU * machine.cpus), "-bios", "qboot.rom",
            "-kernel", self._kernel.path, "-initrd", self._root.path, "-append", self._command_line,
        ]
