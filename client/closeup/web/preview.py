"""Any upload as a JPEG that a browser can show: upright, and with the server's own pixels."""

import asyncio
import io

from closeup_runtime.settings import Limits
from closeup_runtime.uploads.images import Reader

LONGEST_SIDE = 4096


class Previews:
    def __init__(self, limits: Limits) -> None:
        self._reader = Reader(limits)
        # One at a time bounds the memory for pixels, and leaves the other cores to Triton.
        self._turn = asyncio.Lock()

    async def of(self, upload: bytes) -> bytes:
        async with self._turn:
            work = asyncio.create_task(asyncio.to_thread(self._jpeg, upload))
            try:
                return await asyncio.shield(work)
            finally:
                # A thread can't be cancelled, so it keeps the turn even if its caller has left.
                await asyncio.gather(work, return_exceptions=True)

    def _jpeg(self, upload: bytes) -> bytes:
        picture = self._reader.load(self._reader.read_header(upload))
        picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=88)
        return file.getvalue()
