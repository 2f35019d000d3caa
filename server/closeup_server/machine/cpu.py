"""The instructions of this CPU that decide which precision is fastest."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Features:
    name: str
    avx2: bool
    vnni: bool
    bf16: bool


def features(cpuinfo: Path = Path("/proc/cpuinfo")) -> Features:
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    flags = set(fields.get("flags", "").split())
    return Features(
        name=fields.get("model name", "unknown"),
        avx2="avx2" in flags,
        vnni=bool(flags & {"avx_vnni", "avx512_vnni", "amx_int8"}),
        bf16=bool(flags & {"avx512_bf16", "amx_bf16"}),
    )
