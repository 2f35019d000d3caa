"""Hides the secrets in a URL, by showing only what is known to be harmless.

Cameras and streaming services put passwords, tokens and keys in every part of a URL but the host.
"""

import re

_HIDDEN = "***"
_SCHEME = re.compile(r"[a-z][\w+]+:/+", re.IGNORECASE)
_HOST = re.compile(r"([\w.-]*|\[[\da-f:.]+\])(:\d{1,5})?", re.IGNORECASE)
# What cameras and media servers call their streams, and what people call their cameras.
_WORDS = """
    api app asf av avc avi axis amp cam camera cgi bin ch channel chunklist clip data default feed
    flv h hd hevc high hls id index isapi jpeg jpg live low main manifest master media mid mjpeg
    mjpg mkv monitor mov mp mpeg onvif p play playback playlist preview profile real recording rtp
    rtsp sd sdp smp stream streaming sub track ts unicast v video vod webm
    back dock door drive driveway east entrance entry exit front garage garden gate hall kitchen
    lane left lobby north office parking porch rear right road room shop side south street west yard
"""
_WORD = "|".join(["m3u8", *sorted(_WORDS.split(), key=len, reverse=True)])
_USUAL_NAME = re.compile(rf"(?:(?:{_WORD})s?|\d{{1,4}}(?!\d)|[_.-]){{0,10}}", re.IGNORECASE)
# A recording's name in plain words, with a date or a number.
_FILE_NAME = re.compile(
    r"[A-Za-z][a-z]{0,15}\d{0,4}([_-]([a-z]{1,16}|\d{1,8}))*\.(avi|mkv|mov|mp4|ts|webm)"
)
_SETTING = re.compile(
    r"(action|camera|channel|chn?|codec|fps|height|mode|profile|quality|resolution|size|stream"
    r"|subtype|transport|videocodec|width)=[a-z]{0,8}_?\d{0,4}(x\d{1,4})?",
    re.IGNORECASE,
)
_KEY = re.compile(r"[A-Za-z_-]{1,24}=(?=[^=])")


def masked(url: str) -> str:
    """The URL with *** in place of whatever could be a secret."""
    scheme = found[0] if (found := _SCHEME.match(url)) else ""
    # Up to the last @, since people type passwords that hold @, / or # as they are.
    user, at, rest = url.removeprefix(scheme).rpartition("@")
    if re.search(r"[/?].*=", user):
        # The @ may as well lie in a token, so what follows may be no host.
        return scheme + _HIDDEN
    if not scheme and not at and not re.search(r"[?=]|^[^/]*:\d+/", rest):
        return url
    place, mark, query = rest.partition("?")
    host, *path = place.split("/")
    names = list(map(_path_segment, path))
    if scheme.lower().startswith("rtmp") and path:
        # The stream's key follows the application's name, and may look like any word.
        names = [*names[:-1][:1], _HIDDEN]
    address = "/".join([host if _HOST.fullmatch(host) else _parameter(host), *names])
    return scheme + (at and _HIDDEN + at) + address + mark + _query(query)


def _path_segment(text: str) -> str:
    return text if _USUAL_NAME.fullmatch(text) or _FILE_NAME.fullmatch(text) else _HIDDEN


def _query(text: str) -> str:
    return text and "&".join(map(_parameter, text.split("&")))


def _parameter(text: str) -> str:
    if _SETTING.fullmatch(text):
        return text
    return (key[0] if (key := _KEY.match(text)) else "") + _HIDDEN
