"""Taking the logins out of URLs, before they are stored, shown or published."""

import re

# A password may hold a slash, and is then told from a port by the host before it.
_HOST_AND_PORT = r"(?:[^/\s:@]*@)?(?:localhost|[^/\s:@]*\.[^/\s:@]*):\d+(?:[/?#]|$)"
_LOGIN = re.compile(rf"(?<=://)(?:(?!{_HOST_AND_PORT})[^/\s:]+:[^\s@]*[^/\s@]@)?(?:[^/?#\s]*@)?")
_PARAMETER = r"(?<=[?&;#])(?:{})=[^&;#\s]*(?:&amp;|[&;])?"
# A short word must start a part of the name, or `monkey` would be a key.
_WORD_START = "(?-i:(?<![a-z])|(?=[A-Z]))|api|access|app|auth|private|secret"
_SHORT_WORDS = "key(?:_?id)?|pass|sig|auth"
_LONG_WORDS = "token|secret|passw(?:or)?d|pwd|signature|credentials?|sessionid|jwt"
_SECRET = re.compile(_PARAMETER.format(rf"[\w.-]*(?:(?:{_WORD_START})(?:{_SHORT_WORDS})|{_LONG_WORDS})\d?"), re.I)
_USER = re.compile(_PARAMETER.format("user(?:_?name)?|login|uid"), re.I)


def without_logins(text: str) -> str:
    """Each URL in the text without its user and password, and without the parameters that hold a key or a login."""

    def cleaned(url: re.Match[str]) -> str:
        bare = _LOGIN.sub("", url[0])
        if not _SECRET.search(bare):
            return bare
        return _USER.sub("", _SECRET.sub("", bare)).rstrip("?&;#").removesuffix("&amp")

    return re.sub(r"://\S*[^\s.,)\]>]", cleaned, text)
