"""Finds a Linux and its modules in packages, folders and build trees."""

import mmap
import os
import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from ..verdict import UsageError
from .host import MemoryFile

IMAGES = ("arch/x86/boot/bzImage", "boot/vmlinuz-*", "lib/modules/*/vmlinuz",
          "usr/lib/modules/*/vmlinuz", "vmlinuz*", "bzImage")
DECOMPRESSORS = {b"\x1f\x8b": "gzip", b"\xfd7": "xz", b"\x28\xb5": "zstd", b"\x02\x21": "lz4"}
# Documentation/arch/x86/boot.rst: setup_sects, "HdrS", kernel_version, payload_offset and _length
SETUP_HEADER = struct.Struct("<497xB16x4s8xH56xII")
SECTOR = 512
ELF_MAGIC = b"\x7fELF"
# The head of the ELF note XEN_ELFNOTE_PHYS32_ENTRY, from its type on
PVH_NOTE = b"\x12\0\0\0Xen\0"
SIGNED = b"~Module signature appended~\n"
SIGNATURE_TAIL = struct.Struct(f">8xI{len(SIGNED)}x")  # struct module_signature, with sig_len
# Most of these only shorten the boot. amd_pstate would warn about QEMU's firmware.
SKIPPED_INITCALLS = (
    "amd_pstate_init", "btf_module_init", "ftrace_check_for_weak_functions", "hpet_init",
    "hpet_late_init", "init_blk_tracer", "init_kprobe_trace", "jent_mod_init",
    "load_system_certificate_list", "slab_late_init", "slab_sysfs_init", "trace_eval_init",
)
SHORTCUTS = (
    "cryptomgr.notests no_timer_check init_on_alloc=0 lsm=capability rodata=off audit=0 "
    "cgroup_disable=memory psi=0 ipv6.disable=1 noreplace-smp "
    f"initcall_blacklist={','.join(SKIPPED_INITCALLS)}"
)
# Of these symbols no backtrace shows any, and the loader finds its tables by their sections.
BOOKKEEPING = (
    "__pfx_", "__ksymtab_", "__kstrtab", "__crc_", "__UNIQUE_ID", "__param", "__event_", "event_",
    "__tpstrtab_", "__bpf_trace_tp_map_", "print_fmt_", "trace_event_fields_", "trace_event_type_",
)
LINUX_WARNS = (
    r"\] (WARNING|UBSAN): |BUG: |Call Trace:|unchecked MSR access|detected stall|"
    r"NMI received for unknown reason"
)


def _output(
    command: list[str], subject: Path, data: bytes = b"", to: IO[bytes] | int = subprocess.PIPE
) -> bytes:
    try:
        result = subprocess.run(command, input=data, stdout=to, stderr=subprocess.PIPE)
    except FileNotFoundError:
        raise UsageError(f"{subject} needs the program {command[0]}: install it") from None
    if result.returncode:
        raise UsageError(f"{subject}: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout


def _decompressed(data: bytes, subject: Path) -> bytes:
    program = DECOMPRESSORS.get(data[:2])
    return _output([program, "-dc"], subject, data) if program else data


def _bootable(image: bytes, payload: bytes, path: Path) -> MemoryFile:
    """Decompressing takes the emulated CPU seconds, so a kernel that has PVH starts there."""
    if program := DECOMPRESSORS.get(payload[:2]):
        elf = MemoryFile()
        # Only gzip has the unpacked size at its end by itself; the build adds it to the others.
        _output([program, "-dc"], path, payload if program == "gzip" else payload[:-4], elf.file)
    else:
        elf = MemoryFile(payload[:-4])
    if os.pread(elf.file.fileno(), len(ELF_MAGIC), 0) == ELF_MAGIC:
        with mmap.mmap(elf.file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if data.rfind(PVH_NOTE) > 0:
                return elf
    return MemoryFile(image)


def slimmed(module: bytes, name: str) -> MemoryFile:
    """ftrace_module_enable() goes through all of a module's symbols for each of its functions."""
    whole, slim = MemoryFile(module), MemoryFile()
    unneeded = (f"--strip-unneeded-symbol={prefix}*" for prefix in BOOKKEEPING)
    _output(["objcopy", "--strip-debug", "--wildcard", *unneeded, whole.path, slim.path],
            Path(f"{name}.ko"))
    return slim


def _module_name(file_name: str) -> str:
    return os.path.basename(file_name).partition(".")[0].replace("-", "_")


class Linux:
    """
    `modules` has the wanted ones and those that they need, by name and in the order of loading,
    without those that are built in.
    """

    def __init__(self, paths: Sequence[Path], wanted: Sequence[str]) -> None:
        with tempfile.TemporaryDirectory() as unpacked:
            images: list[Path] = []
            folders: list[Path] = []
            for path in paths:
                if path.suffix == ".deb":
                    _output(["dpkg-deb", "-x", str(path.absolute()), unpacked], path)
                    folders.append(Path(unpacked))
                else:
                    (folders if path.is_dir() else images).append(path)
            images = images or list(self._images_in(folders))
            given = ", ".join(map(str, paths))
            if not images:
                raise UsageError(f"{given}: no Linux image is there; a split package needs "
                                 "--host-kernel for both linux-binary and linux-modules")
            if len(images) > 1:
                raise UsageError(f"{given}: name one image of {', '.join(map(str, images))}")
            image = images[0].read_bytes()
            payload = self._read_header(image, images[0])
            self._unpacking = ThreadPoolExecutor().submit(_bootable, image, payload, images[0])
            self._index_modules(folders, images[0].absolute())
            self.modules: dict[str, bytes] = {}
            for name in wanted:
                self._add_module(name)

    def image(self) -> MemoryFile:
        """For QEMU's -kernel. It is unpacked on another core meanwhile, so ask for it last."""
        return self._unpacking.result()

    @staticmethod
    def _images_in(folders: Sequence[Path]) -> Iterator[Path]:
        for folder in dict.fromkeys(folders):
            yield from next(filter(None, (sorted(folder.glob(each)) for each in IMAGES)), [])

    def _read_header(self, image: bytes, path: Path) -> bytes:
        """Returns the payload."""
        sectors, magic, version, offset, size = SETUP_HEADER.unpack_from(
            image.ljust(SETUP_HEADER.size))
        if magic != b"HdrS":
            raise UsageError(f"{path} is not a bzImage, a .deb or a folder")
        name = image[SECTOR + version:(sectors + 1) * SECTOR]
        self.release = name.partition(b" ")[0].decode(errors="replace")
        start = (sectors + 1) * SECTOR + offset
        return image[start:start + size]

    def _index_modules(self, folders: list[Path], image: Path) -> None:
        """An image that comes alone may lie in /boot, in a build tree, or among its modules."""
        if not folders and image.match(IMAGES[0]):
            folders = [image.parents[3]]
        places = [
            root / prefix / self.release for root in folders or [image.parent.parent]
            for prefix in ("lib/modules", "usr/lib/modules", "")
        ]
        self._files: dict[str, Path] = {}
        built_in: list[str] = []
        for top in [place for place in places if place.is_dir()] or folders:
            for folder, _, names in os.walk(top):
                for name in names:
                    if re.search(r"\.ko(\.(gz|xz|zst))?$", name):
                        self._files.setdefault(_module_name(name), Path(folder, name))
                    elif name == "modules.builtin":
                        built_in += Path(folder, name).read_text().split()
        # A build tree keeps the modules of earlier configurations.
        for name in built_in:
            self._files.pop(_module_name(name), None)

    def _add_module(self, name: str) -> None:
        if name in self.modules or not (path := self._files.pop(name, None)):
            return
        data = _decompressed(path.read_bytes(), path)
        if needs := re.search(rb"\0depends=([\w,-]+)\0", data):
            for other in needs[1].decode().split(","):
                self._add_module(_module_name(other))
        # The host has no key to check a signature with, but would hash the module first.
        if data.endswith(SIGNED):
            end = len(data) - SIGNATURE_TAIL.size
            data = data[:end - SIGNATURE_TAIL.unpack_from(data, end)[0]]
        self.modules[name] = data
