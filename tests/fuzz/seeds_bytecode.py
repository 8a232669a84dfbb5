import gzip
import lzma
import zipfile
from pathlib import Path

from support.images import dex_file

dex = dex_file()[0]
for name, content in {"plain": dex, "compact": b"cdex" + dex[4:], "vdex": bytes(64) + dex + dex,
                      "gzip": gzip.compress(dex), "xz": lzma.compress(dex, preset=0)}.items():
    Path(name).write_bytes(content)
with zipfile.ZipFile("jar", "w") as archive:
    archive.writestr("classes.dex", dex)
