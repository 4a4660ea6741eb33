"""Builds binaries and archives around the sample fatbins, with no toolkit.

As a program, it writes the seeds of the fuzzers into a folder.
"""

import io
import struct
import sys
import tarfile
import zipfile
from pathlib import Path

from container_images import Oci, docker_files, hard_link, layer_of, symlink
from text_seeds import text_seeds

FATBINS = Path(__file__).resolve().parents[1] / "cases/fatbins"
MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"


def fatbin(name):
    return (FATBINS / f"{name}.fatbin").read_bytes()


def images(container):
    """Each image of a container, as (header, payload)."""
    at = 16
    while at < len(container):
        header, payload = struct.unpack_from("<IQ", container, at + 4)
        yield container[at : at + header], container[at + header : at + header + payload]
        at += header + payload


def container_of(parts):
    body = b"".join(header + payload for header, payload in parts)
    return MAGIC + struct.pack("<Q", len(body)) + body


def patched(data, offset, layout, value):
    result = bytearray(data)
    struct.pack_into(layout, result, offset, value)
    return bytes(result)


def ptx_text(target=80, isa="8.7", body=".visible .entry probe()\n{\n\tret;\n}\n"):
    return f"// a comment\n\n.version {isa}\n.target sm_{target}\n.address_size 64\n\n{body}"


def ptx_container(target=80, isa="8.7", **options):
    text = ptx_text(target, isa, **options).encode()
    text += b"\0" * (8 - len(text) % 8)
    major, minor = map(int, isa.split("."))
    header = struct.pack("<HHIQIIHHI", 1, 0x101, 64, len(text), 0, 0, minor, major, target)
    return container_of([(header.ljust(64, b"\0"), text)])


def string_table(names):
    table, offsets = b"\0", {}
    for name in names:
        offsets[name] = len(table)
        table += name.encode() + b"\0"
    return table, offsets


def section_flags(name):
    """Loaded, and for `.text` executable too. Debug information is neither."""
    if name.startswith(".debug"):
        return 0
    return 6 if name == ".text" else 2


def elf(*containers, sections=None, needed=(), soname=None, defined=(), undefined=(), machine=62, kind=3):
    """A shared library with the containers in `.nv_fatbin`, and further `sections` by name."""
    strings, at = string_table([*needed, *defined, *undefined, soname or "-"])
    symbols = bytes(24) + b"".join(
        struct.pack("<IBBHQQ", at[name], 0x12, 0, int(name in defined), 0, 0)
        for name in [*defined, *undefined]
    )
    tags = [(1, at[name]) for name in needed] + ([(14, at[soname])] if soname else []) + [(0, 0)]
    dynamic = b"".join(struct.pack("<QQ", *tag) for tag in tags)
    data = ({".nv_fatbin": b"".join(containers)} if containers else {}) | (sections or {})
    rows = [(".dynstr", 3, strings), (".dynsym", 11, symbols), (".dynamic", 6, dynamic)]
    rows += [(name, 1, content) for name, content in data.items()]
    names, name_at = string_table([*(row[0] for row in rows), ".shstrtab"])
    body, table = [], bytes(64)
    offset = 64 + 56
    for name, section_type, content in [*rows, (".shstrtab", 3, names)]:
        table += struct.pack(
            "<IIQQQQIIQQ",
            name_at[name],
            section_type,
            section_flags(name),
            0,
            offset,
            len(content),
            1,
            0,
            8,
            0,
        )
        body += [content, bytes(-len(content) % 8)]
        offset += len(content) + len(body[-1])
    fields = (kind, machine, 1, 0, 64, offset, 0, 64, 56, 1, 64, len(rows) + 2, len(rows) + 1)
    header = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HHIQQQIHHHHHH", *fields)
    segment = struct.pack("<IIQQQQQQ", 1, 4, 0, 0, 0, offset, offset, 8)
    return b"".join([header, segment, *body, table])


def dll(*containers, needed=(), more=()):
    """`more` has further sections as (name, content, flags)."""
    names, at = string_table(needed)
    table_size = 20 * (len(needed) + 1)
    imports = b"".join(struct.pack("<12xI4x", 0x1000 + table_size + at[name]) for name in needed)
    sections = {b".rdata": imports + bytes(20) + names, b".nv_fatb": b"".join(containers)}
    sections |= {name: content for name, content, _ in more}
    flags = {name: value for name, _, value in more}
    optional = patched(patched(bytes(240), 0, "<H", 0x20B), 120, "<I", 0x1000)
    head = patched(b"MZ" + bytes(62), 60, "<I", 64) + b"PE\0\0"
    head += struct.pack("<HH12xHH", 0x8664, len(sections), len(optional), 0x2022) + optional
    body = b""
    head_size = 1024 if more else 512
    for index, (name, content) in enumerate(sections.items(), 1):
        padded = content + bytes(-len(content) % 512)
        place = (len(content), 0x1000 * index, len(padded), head_size + len(body))
        head += struct.pack("<8sIIII12xI", name, *place, flags.get(name, 0x40000040))
        body += padded
    return head.ljust(head_size, b"\0") + body


class Unseekable(io.BytesIO):
    """Makes zipfile write each member's sizes after its data."""

    def seek(self, *_):
        raise OSError


def zip_of(files, method=zipfile.ZIP_DEFLATED, zip64=False, streamed=False):
    out = Unseekable() if streamed else io.BytesIO()
    usual = zipfile.ZIP64_LIMIT, zipfile.ZIP_FILECOUNT_LIMIT
    if zip64:
        zipfile.ZIP64_LIMIT = zipfile.ZIP_FILECOUNT_LIMIT = 0
    try:
        with zipfile.ZipFile(out, "w", method, compresslevel=1) as archive:
            for name, content in files.items():
                with archive.open(name, "w", force_zip64=zip64) as member:
                    member.write(content)
    finally:
        zipfile.ZIP64_LIMIT, zipfile.ZIP_FILECOUNT_LIMIT = usual
    return out.getvalue()


def tar_of(files, compression=""):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def zstd_of(data):
    """A zstd frame of uncompressed blocks."""
    blocks = [data[at : at + 65536] for at in range(0, len(data), 65536)]
    heads = [
        (len(block) << 3 | (n == len(blocks))).to_bytes(3, "little") for n, block in enumerate(blocks, 1)
    ]
    return b"\x28\xb5\x2f\xfd\0\x50" + b"".join(
        head + block for head, block in zip(heads, blocks, strict=True)
    )


def conda_of(files):
    members = {"metadata.json": b"{}", "pkg-demo-1-0.tar.zst": zstd_of(tar_of(files))}
    return zip_of(members, zipfile.ZIP_STORED)


def ar_of(files):
    return b"!<arch>\n" + b"".join(
        f"{name + '/':<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n".encode()
        + data
        + b"\n" * (len(data) % 2)
        for name, data in files.items()
    )


def bare_cubin(name):
    """The first cubin of a sample that is not compressed."""
    return next(payload for _, payload in images(fatbin(name)) if payload[:4] == b"\x7fELF")


def linked(containers, relocations="rela"):
    """A library that is laid out as a linker would, in few bytes. `relocations` is "rela", "relr" or none.

    Addresses equal offsets. A note and a hash table follow the segment table. Data follows the containers.
    """
    start = 64 + 4 * 56
    places = [0x400 + sum(map(len, containers[:n])) for n in range(len(containers) + 1)]
    wrappers = places[-1]
    slots = [wrappers + 24 * n + 8 for n in range(len(containers))]
    pairs = list(zip(slots, places, strict=False))
    tables = {
        "rela": ((7, 8), b"".join(struct.pack("<QQQ", slot, 8, place) for slot, place in pairs)),
        "relr": ((36, 35), struct.pack("<QQ", slots[0], 1 | sum(8**n for n in range(1, len(slots))))),
        "": ((21, 21), b""),
    }
    (address_tag, size_tag), table = tables[relocations]
    dynamic = struct.pack("<8Q", 4, start + 24, address_tag, 0x200, size_tag, len(table), 0, 0)
    rows = [
        (".note", 7, start, struct.pack("<III4s8x", 4, 8, 3, b"GNU")),
        (".hash", 5, start + 24, bytes(range(96))),
        (".relocations", 4, 0x200, table),
        (".dynamic", 6, 0x300, dynamic),
        (".nv_fatbin", 1, 0x400, b"".join(containers)),
        (
            ".nvFatBinSegment",
            1,
            wrappers,
            b"".join(struct.pack("<IIQ8x", 0x466243B1, 1, place) for _, place in pairs),
        ),
    ]
    end = wrappers + 24 * len(containers)
    names, name_at = string_table([*(row[0] for row in rows), ".shstrtab"])
    segments = [(1, 0, end, 0x1000), (2, 0x300, 64, 8), (4, start, 24, 4), (6, 64, 4 * 56, 8)]
    fields = (
        3 if relocations else 2,
        62,
        1,
        0,
        64,
        end + len(names),
        0,
        64,
        56,
        4,
        64,
        len(rows) + 2,
        len(rows) + 1,
    )
    file = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HHIQQQIHHHHHH", *fields)
    file += b"".join(
        struct.pack("<IIQQQQQQ", kind, 4, at, at, at, size, size, align) for kind, at, size, align in segments
    )
    headers = bytes(64)
    for name, kind, at, content in [*rows, (".shstrtab", 3, end, names)]:
        file = file.ljust(at, b"\0") + content
        headers += struct.pack(
            "<IIQQQQIIQQ", name_at[name], kind, 2 * (at < end), at, at, len(content), 0, 0, 8, 0
        )
    return file + headers


def seeds():
    """Inputs for each fuzz target."""
    containers = [path.read_bytes() for path in sorted(FATBINS.glob("*.fatbin"))]
    small = fatbin("cu130-sm_90+compute_90-size") + fatbin("cu128-sm_90+compute_90-speed")
    symbols = {"defined": ["_ZN4demo1fEv"], "undefined": ["_ZN4demo1gEv"]}
    library = elf(small, sections={".rodata": ptx_container()}, needed=["libcudart.so.12"], **symbols)
    files = {"demo/_C.so": library, "demo-1+cu128.dist-info/METADATA": b"Name: demo\n"}
    zips = [zip_of(files), zip_of(files, zip64=True), zip_of(files, streamed=True), conda_of(files)]
    cubin = bare_cubin("cu128-sm_90")
    loose = cubin + b"between" + zstd_of(cubin) + next(images(fatbin("cu130-sm_90+compute_90-size")))[1]
    host = {".text": b"\xc3", ".rodata": loose, ".debug_info": b"\0"}
    sized = elf(fatbin("cu135-concat-two-lineinfo"), sections=host)
    zips.append(zip_of(files, zipfile.ZIP_STORED, streamed=True))
    layer = layer_of({"a.so": elf(), "b.so": hard_link("a.so"), "c.so": symlink("b.so"), "d/.wh.e": b""})
    oci = Oci()
    layouts = [docker_files(layer), oci.files(oci.index(oci.image(zstd_of(layer)), oci.attestation()))]
    documents = [
        b"\n".join(name.encode() + b" " + text for name, text in layout.items() if text[:1] in b"[{")
        for layout in layouts
    ]
    return {
        "fatbin": [*containers, ptx_container()],
        "cubin": [payload for one in containers for _, payload in images(one) if payload[:4] == b"\x7fELF"],
        "ptx": [
            ptx_text().encode(),
            ptx_text(body=".global .b8 x[4];\n.entry a(\n)\n{\ncall f;\ntrap;\n}").encode(),
        ],
        "elf": [library, sized],
        "pe": [dll(small, needed=["cudart64_12.dll"]), dll(small, more=[(b".data", loose, 0x40)])],
        "zip": zips,
        "name": [b"_ZN4vllm6kernelIfLi4EEEvPT_S2_", b"_ZN36_INTERNAL_0123abcd_7_file_cu_0123abcd1kEv"],
        "any": [
            *zips,
            zip_of({"demo/_C.so": sized, "demo/a.cubin": cubin}),
            tar_of(files),
            tar_of(files, "gz"),
            ar_of({"a.o": library}),
            zip_of({"a.whl": zips[2]}),
            ar_of({"debian-binary": b"2.0\n", "data.tar.gz": tar_of(files, "gz")}),
            *map(layer_of, layouts),
        ],
        "pipe": [library, *zips, *map(layer_of, layouts)],
        "record": [
            b'lib/My_Lib-1.0.dist-info/RECORD\na.so,sha256=x,1\r\n"b,""c.so",,\n../b.so,,\n',
            b'conda-meta/a-b-1.0-h0_0.json\n{"files": ["lib/a.so"], "paths_data": {"paths": [{"a": 1}]}}',
        ],
        "index": documents,
        "slim": [
            linked([fatbin("cu128-sm_80+sm_89"), fatbin("cu130-sm_90+compute_90-size")], kind)
            for kind in ("rela", "relr", "")
        ],
        "layers": [
            b"d a\nf a/b.so\nh c.so a/b.so\nl d a\nl e.so /d/../d/b.so\n"
            b"+\nh g.so c.so\nf .wh.c.so\nf a/.wh..wh..opq"
        ],
    }


if __name__ == "__main__":
    for target, inputs in (seeds() | text_seeds()).items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(inputs):
            (folder / f"seed-{number}").write_bytes(content)
