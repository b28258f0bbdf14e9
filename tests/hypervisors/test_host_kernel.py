"""The forms that --host-kernel takes, each made of small stand-ins."""

import gzip
import lzma
import struct
import subprocess
from pathlib import Path

import pytest

from pmicheck.hosts.kvm import Kvm
from pmicheck.hosts.linux import Linux, slimmed
from pmicheck.hosts.xen import Xen
from pmicheck.verdict import UsageError

RELEASE = "9.1.0-test"
WITH_PVH = b"\x7fELF" + struct.pack("<3I", 4, 8, 18) + b"Xen\0"
MODULES = {
    "irqbypass": b"\0depends=\0", "kvm": b"\0depends=irqbypass\0", "kvm_amd": b"\0depends=kvm\0",
}


def bz_image(payload=gzip.compress(b"\x7fELF")):
    setup = bytearray(1024)
    setup[0x1F1] = 1
    setup[0x202:0x206] = b"HdrS"
    struct.pack_into("<H", setup, 0x20E, 0x100)
    struct.pack_into("<2I", setup, 0x248, 0, len(payload))
    setup[0x300:0x300 + len(RELEASE) + 3] = f"{RELEASE} #1".encode()
    return bytes(setup) + payload


def fill(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def image_of(linux):
    return Path(linux.image().path).read_bytes()


def modules_in(folder, suffix="", pack=bytes):
    return {f"{folder}/{name.replace('_', '-')}.ko{suffix}": pack(data)
            for name, data in MODULES.items()}


def package(folder, files):
    control = b"Package: ab\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n"
    fill(folder, files | {"DEBIAN/control": control})
    (folder / "DEBIAN").chmod(0o755)
    subprocess.run(["dpkg-deb", "--build", folder], check=True)
    return folder.with_suffix(".deb")


INSTALLED = {f"boot/vmlinuz-{RELEASE}": bz_image()} | modules_in(f"lib/modules/{RELEASE}/kernel")
TREE = {"arch/x86/boot/bzImage": bz_image()} | modules_in("arch/x86/kvm")
OTHER_LINUX = {"boot/vmlinuz-1.0": b"", "lib/modules/1.0/kernel/kvm.ko": b"stale"}
FORMS = {
    "package": lambda at: [package(at / "image", INSTALLED)],
    "split packages": lambda at: [
        package(at / "modules", modules_in(f"usr/lib/modules/{RELEASE}", ".xz", lzma.compress)),
        package(at / "binary", {f"usr/lib/modules/{RELEASE}/vmlinuz": bz_image()}),
    ],
    "unpacked package": lambda at: [fill(at, INSTALLED)],
    "image in boot": lambda at: [fill(at, INSTALLED | OTHER_LINUX) / f"boot/vmlinuz-{RELEASE}"],
    "image and modules": lambda at: [
        fill(at, {"image": bz_image()}) / "image",
        fill(at / "elsewhere", modules_in(".", ".gz", gzip.compress)),
    ],
    "build tree": lambda at: [fill(at, TREE)],
    "image in a build tree": lambda at: [fill(at, TREE) / "arch/x86/boot/bzImage"],
}


@pytest.mark.parametrize("form", FORMS)
def test_modules_come_after_those_that_they_need(form, tmp_path):
    linux = Linux(FORMS[form](tmp_path), ["kvm_amd"])
    assert (linux.release, image_of(linux)) == (RELEASE, bz_image())
    assert list(linux.modules.items()) == list(MODULES.items())


def test_a_stale_module_does_not_replace_what_is_built_in(tmp_path):
    built_in = b"kernel/arch/x86/kvm/kvm.ko\nkernel/arch/x86/kvm/kvm-amd.ko\n"
    assert not Linux([fill(tmp_path, TREE | {"modules.builtin": built_in})], ["kvm_amd"]).modules


@pytest.mark.parametrize("payload", [gzip.compress(WITH_PVH), lzma.compress(WITH_PVH) + b"size"])
def test_a_kernel_with_pvh_is_unpacked_beforehand(payload, tmp_path):
    assert image_of(Linux([fill(tmp_path, {"bzImage": bz_image(payload)})], [])) == WITH_PVH


@pytest.mark.parametrize("files, given, message", [
    (INSTALLED | OTHER_LINUX, ".", "name one image"),
    (modules_in("lib"), ".", "no Linux image"),
    ({"a.deb": b"text"}, "a.deb", "a.deb: dpkg-deb"),
    ({"bzImage": bz_image()[:-9]}, ".", "bzImage: gzip"),
])
def test_what_is_no_whole_linux_is_refused(files, given, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        Linux([fill(tmp_path, files) / given], ["kvm_amd"]).image()


@pytest.mark.parametrize("kind", [Kvm, Xen])
@pytest.mark.parametrize("line", [
    "unchecked MSR access error: WRMSR to 0xc0010200", "Call Trace:", "BUG: soft lockup",
    "Uhhuh. NMI received for unknown reason 21 on CPU 0.",
])
def test_each_kind_of_warning_fails(kind, line):
    assert kind.trouble(kind, f"[ 1.5] {line}\n") == ("fail", f"the host warned: [ 1.5] {line}")


def test_a_module_loses_its_signature(tmp_path):
    signature = b"12345" + struct.pack(">8xI", 5) + b"~Module signature appended~\n"
    files = {"bzImage": bz_image(), **modules_in("lib", pack=lambda data: data + signature)}
    assert Linux([fill(tmp_path, files)], ["kvm_amd"]).modules == MODULES


def test_a_slimmed_module_keeps_its_functions_and_what_relocations_name(tmp_path):
    source = b"""
        .text; kvm_init: __pfx_kvm_init: ret
        .data; .globl event_needed; event_needed: .quad event_needed; __kstrtab_kvm_init: .byte 0
    """
    subprocess.run(["as", "-g", "-o", tmp_path / "kvm.ko"], input=source, check=True)
    slim = slimmed((tmp_path / "kvm.ko").read_bytes(), "kvm")
    symbols = subprocess.check_output(["nm", "--just-symbols", slim.path], text=True)
    assert symbols.split() == ["event_needed", "kvm_init"]


def test_a_module_that_is_no_object_file_is_refused():
    with pytest.raises(UsageError, match="kvm.ko: objcopy"):
        slimmed(b"text", "kvm")
