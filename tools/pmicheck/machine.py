"""Describes a guest, and turns the description into QEMU's command line."""

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .verdict import UsageError

DEFAULT_QEMU = "qemu-system-x86_64"
DEFAULT_PROFILE = "intel"
BASE_MEGABYTES = 128
MEGABYTES_PER_CPU = 1
OVMF_IMAGES = ("/usr/share/ovmf/OVMF.fd", "/usr/share/edk2/ovmf/OVMF_CODE.fd")


def product(images: Path, name: str) -> Path:
    path = images.absolute() / name
    if not path.exists():
        raise UsageError(f"{path} is missing: run make, or install pmicheck again")
    return path


@cache
def vpmu_table(images: Path, what: str) -> dict[str, list[str]]:
    """The emulated PMU's "profiles" or "faults": the other columns by name."""
    listing = subprocess.check_output([product(images, "vpmu-list"), what], text=True)
    return {name: rest for name, *rest in (row.split("\t") for row in listing.splitlines())}


def _look_up(images: Path, what: str, name: str) -> list[str]:
    table = vpmu_table(images, what)
    if name not in table:
        raise UsageError(f"{name!r} is not among the emulated PMU's {what}: {', '.join(table)}")
    return table[name]


def _quoted(value: object) -> str:
    """QEMU separates properties with commas."""
    return str(value).replace(",", ",,")


@dataclass(frozen=True)
class Machine:
    images: Path
    options: str = ""
    target: str = "emulated"
    profile: str | None = None
    faults: Sequence[str] = ()
    noise: int | None = None
    stats: Path | None = None
    cpus: int = 1
    cpu_model: str | None = None
    firmware: str = "bios"
    boot: str = "iso"
    icount: bool = True
    board: str = "pc"
    qemu: str = DEFAULT_QEMU
    extra: Sequence[str] = ()

    @property
    def counts_instructions(self) -> bool:
        return self.icount and self.target != "kvm"

    def chosen_profile(self) -> str:
        rows = [_look_up(self.images, "faults", fault.split(":")[0]) for fault in self.faults]
        special = [row[1] for row in rows if row[1] != DEFAULT_PROFILE]
        return self.profile or (special[0] if special else DEFAULT_PROFILE)

    def describe(self) -> str:
        """The target, for people and for the result files."""
        if self.target != "emulated":
            return self.target
        words = [f"pmu={self.chosen_profile()}", *(f"fault={fault}" for fault in self.faults)]
        if self.noise is not None:
            words.append(f"noise={self.noise}")
        return f"emulated ({' '.join(words)})"

    def command(self) -> list[str]:
        if not shutil.which(self.qemu):
            raise UsageError(f"cannot run {self.qemu}: install qemu-system-x86, or give --qemu")
        return [
            self.qemu, "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
            "-machine", self.board, "-vga", "std", "-smp", str(self.cpus),
            "-m", str(BASE_MEGABYTES + MEGABYTES_PER_CPU * self.cpus),
            "-device", "isa-debug-exit,iobase=0xf4,iosize=4",
            # Writes to a file block, so that a slow reader costs the guest no characters.
            "-chardev", "file,id=log,path=/dev/stdout", "-serial", "chardev:log",
            *self._processor(), *self._firmware(), *self._image(), *self.extra,
        ]

    def _processor(self) -> list[str]:
        if self.target == "kvm":
            return ["-accel", "kvm", "-cpu", self.cpu_model or "host,migratable=no"]
        words = ["-accel", "tcg,thread=multi"]
        if self.icount:
            words = ["-accel", "tcg", "-icount", "shift=0,sleep=off"]
        if self.target == "plain":
            return words + (["-cpu", self.cpu_model] if self.cpu_model else [])
        profile = self.chosen_profile()
        model = _look_up(self.images, "profiles", profile)[0]
        settings = [
            ("file", product(self.images, "vpmu.so")), ("profile", profile),
            *(("fault", fault) for fault in self.faults),
            ("noise", self.noise), ("stats", self.stats),
        ]
        plugin = ",".join(f"{key}={_quoted(value)}" for key, value in settings if value is not None)
        return [*words, "-cpu", self.cpu_model or model, "-plugin", plugin]

    def _firmware(self) -> list[str]:
        if self.firmware == "bios":
            return []
        if self.boot == "kernel":
            raise UsageError("UEFI firmware boots only the ISO: leave out --boot kernel")
        for image in OVMF_IMAGES:
            if Path(image).exists():
                return ["-bios", image]
        raise UsageError(f"{OVMF_IMAGES[0]} is missing: install the package ovmf")

    def _image(self) -> list[str]:
        options = f"exit=qemu {self.options}".rstrip()
        if self.boot == "kernel":
            return ["-kernel", str(product(self.images, "pmicheck.elf")), "-append", options]
        iso = _quoted(product(self.images, "pmicheck.iso"))
        return [
            "-drive", f"file={iso},media=cdrom,format=raw,readonly=on", "-boot", "d",
            "-smbios", f"type=11,value=pmicheck:{_quoted(options)}",
        ]
