"""
Xen, with Linux, xl and QEMU in dom0. The image is an HVM guest, the only kind that has firmware to
boot the ISO, an HPET and a serial port.
"""

import gzip
import re
import stat
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

from ..machine import Machine, product, quoted
from ..verdict import UsageError
from .host import Host, MemoryFile, Symptom, fetched
from .initramfs import Initramfs
from .linux import LINUX_WARNS, SHORTCUTS, Linux

DEFAULT_XEN = "xen-4.20"
MEGABYTES = 448
GUEST_MEGABYTES = 64
MEGABYTES_PER_CPU = 4
CPUS_MAX = 128  # HVM_MAX_VCPUS
COMMAND_LINE_MAX = 1023
# QEMU faults on MWAIT's extensions, and applies SMAP to the IRET that dom0 executes in ring 3.
# Its CPUID leaf for XSAVE makes a debug build warn.
SETTINGS = (
    "console=com2 com2=115200 guest_loglvl=warning noreboot vpmu=on cpuidle=off smap=off "
    "xsave=off spec-ctrl=off dom0_mem=256M,max:256M dom0_max_vcpus=1 clocksource=acpi "
    "bootscrub=off"
)
# QEMU allocates, and hardly touches, tables that are larger than dom0.
DOM0_SETTINGS = (
    "console=hvc0 loglevel=5 oops=panic mitigations=off swiotlb=256 nowatchdog "
    f"sysctl.vm.overcommit_memory=1 {SHORTCUTS}"
)
MODULES = ("xen_evtchn", "xen_gntdev", "xenfs")
TOOLS = ("xl", "xenstored", "xenconsoled", "xen-init-dom0")
FIRMWARE = ("seabios/bios-256k.bin", "qemu/keymaps/en-us", "qemu/kvmvapic.bin", "qemu/pvh.bin")
MULTIBOOT_MAGIC = struct.pack("<I", 0x1BADB002)
MULTIBOOT_SEARCH_BYTES = 8192
E_MACHINE = slice(18, 20)
EM_386 = b"\3\0"
# The head of SMBIOS's OEM Strings: type, length, handle and the number of strings
OEM_STRINGS = struct.pack("<BBHB", 11, 5, 0, 1)


def _one(folder: Path, pattern: str) -> Path:
    if path := next(folder.glob(pattern), None):
        return path
    raise UsageError(f"{folder} has no {pattern}: --target emulated-xen needs a folder that "
                     "fetch-host has made, such as xen-4.17 or xen-4.20")


def _hypervisor(path: Path) -> bytes:
    image = path.read_bytes()
    try:
        image = gzip.decompress(image) if path.suffix == ".gz" else image
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"{path}: {error}") from None
    if MULTIBOOT_MAGIC not in image[:MULTIBOOT_SEARCH_BYTES]:
        raise UsageError(f"{path} is not a Multiboot image, as xen and xen.gz are")
    return image


def _setting(value: object) -> str:
    """In the syntax of xl.cfg(5)."""
    if isinstance(value, list):
        return f"[{', '.join(map(_setting, value))}]"
    if isinstance(value, str):
        return '"' + re.sub(r'["\\]', r"\\\g<0>", value).replace("\n", r"\n") + '"'
    return str(value)


class Xen(Host):
    symptoms = (
        Symptom(r"Xen BUG at |Assertion '.*' failed at |Panic on CPU |Oops: |Kernel panic|"
                r"Domain 0 .*crashed|Hardware Dom0 crashed", "incomplete", "crashed"),
        Symptom(r'^\(XEN\) parameter ".*" (unknown|has invalid)', "usage", "refused its arguments"),
        Symptom(r"^init: QEMU was killed|Domain [1-9].* crashed", "incomplete", "lost its guest"),
        Symptom(r"^xen-qemu-system-i386: (?!warning: |info: |terminating |failed to create 'con)"
                r"(?=(?s:.*)^init: cannot run xl)", "usage", "could not start its guest"),
        Symptom(r"^init: cannot ", "incomplete", "could not start its guest"),
        Symptom(f"Xen WARN at |{LINUX_WARNS}", "fail", "warned"),
    )
    started, finished = "Waiting for domain pmicheck", "reboot: "
    # Xen loses a guest's PMU state when it switches to dom0, which would fail checks at random.
    own_cpus = 1
    # Without `noreboot` it would spin for five seconds, which take the emulator over a minute.
    halted = b"'noreboot' s"

    def __init__(self, images: Path, given: Sequence[Path], arguments: str) -> None:
        """`given` may have a folder from fetch-host, and a hypervisor to replace that folder's."""
        folders = [path for path in given if path.is_dir()]
        files = [path for path in given if not path.is_dir()]
        if len(folders) > 1 or len(files) > 1:
            raise UsageError("--target emulated-xen takes one folder and one hypervisor at most")
        folder = (folders[0] if folders else fetched(images, DEFAULT_XEN)).absolute()
        if files:
            self.name = f"xen-{files[0].name}"
        else:
            files = [_one(folder, "boot/xen-*.gz")]
            configuration = files[0].with_suffix(".config").read_text()
            self.name = "xen-" + re.findall(r"Xen/x86 (\S+)", configuration)[0]
        self._hypervisor = MemoryFile(_hypervisor(files[0]))
        self._command_line = f"{SETTINGS} {arguments}".rstrip()
        if len(self._command_line.encode()) > COMMAND_LINE_MAX:
            raise UsageError(f"--host-args is too long: Xen takes {COMMAND_LINE_MAX} characters")
        self._root = Initramfs()
        self._add_programs(folder)
        linux = Linux([folder], MODULES)
        for number, (name, module) in enumerate(linux.modules.items()):
            self._root.add(f"/modules/{number}-{name}.ko", module)
        self._root.mark()
        self._kernel = linux.image()

    def _add_programs(self, folder: Path) -> None:
        root, tools = self._root, _one(folder, "usr/lib/xen-[0-9]*/bin")
        libraries = [folder / "usr/lib/x86_64-linux-gnu", folder / "lib/x86_64-linux-gnu"]
        qemu = _one(folder, "usr/libexec/xen-qemu-system-i386")
        firmware = [folder / "usr/share" / name for name in FIRMWARE]
        for path in (qemu, tools.parent / "boot/hvmloader", *firmware):
            root.add("/" / path.relative_to(folder), path)
        root.add_libraries(qemu, libraries)
        for name in TOOLS:
            root.add(f"/bin/{name}", tools / name)
            root.add_libraries(tools / name, libraries)
        root.add("/bin/busybox", _one(folder, "**/bin/busybox"))
        root.add("/bin/sh", b"busybox", stat.S_IFLNK | 0o777)
        root.add("/init", Path(__file__).with_name("xen-init.sh"))

    def _add_image(self, machine: Machine) -> dict[str, object]:
        """Returns the settings that boot it."""
        options = machine.kernel_options()
        if machine.boot == "kernel":
            # Xen's QEMU is built for i386 and refuses other ELFs. The PVH entry is 32-bit code.
            elf = bytearray(product(machine.images, "pmicheck.elf").read_bytes())
            elf[E_MACHINE] = EM_386
            self._root.add("/image", bytes(elf))
            return {"kernel": "/image", "cmdline": options}
        self._root.add("/image", product(machine.images, "pmicheck.iso"))
        # Xen's firmware makes the SMBIOS tables, and takes structures with their length in front.
        structure = OEM_STRINGS + f"pmicheck:{options}\0\0".encode()
        self._root.add("/smbios", struct.pack("<I", len(structure)) + structure)
        return {"boot": "d", "smbios_firmware": "/smbios"}

    def arguments(self, machine: Machine) -> list[str]:
        if machine.firmware != "bios":
            raise UsageError("Debian has no UEFI firmware for Xen's guests: leave out --firmware")
        if machine.cpus > CPUS_MAX:
            raise UsageError(f"a guest of Xen has at most {CPUS_MAX} CPUs")
        self._root.rewind()
        drive = ["-drive", "file=/image,media=cdrom,format=raw,readonly=on"]
        settings = {
            "name": "pmicheck", "type": "hvm", "vcpus": machine.cpus,
            "cpus": [str(cpu) for cpu in range(machine.cpus)],
            "memory": GUEST_MEGABYTES + machine.cpus, "vga": "none", "vnc": 0,
            "serial": ["file:/log"], "on_reboot": "destroy",
            # As on hosts with an invariant TSC. QEMU does not advertise one, and RDTSC would trap.
            "tsc_mode": "native",
            # With that device xl picks QEMU's machine xenfv, which cannot boot by PVH.
            "xen_platform_pci": 0,
            "device_model_version": "qemu-xen", "device_model_override": "/init",
            "device_model_args": [
                *drive * (machine.boot == "iso"), "-device", "isa-debug-exit,iobase=0xf4,iosize=4",
                *machine.extra,
            ],
            **self._add_image(machine),
        }
        lines = (f"{key} = {_setting(value)}\n" for key, value in settings.items())
        self._root.add("/guest.cfg", "".join(lines).encode(errors="surrogateescape"))
        dom0 = quoted(f"{DOM0_SETTINGS} dom0_cpu={machine.cpus}")
        return [
            "-m", str(MEGABYTES + MEGABYTES_PER_CPU * machine.cpus),
            # With 40 bits QEMU reserves a range below 1 TiB, and Xen takes a second to map it.
            "-global", "x86_64-cpu.phys-bits=36",
            "-kernel", self._hypervisor.path, "-append", self._command_line,
            "-initrd", f"{self._kernel.path} {dom0},{self._root.path}",
        ]
