"""Makes a user's names and values safe to show in a chart."""

from __future__ import annotations

import re

# SVG cannot hold most control characters, and one makes the renderer abort the process. Each is replaced with its
# symbol from Unicode's Control Pictures block. Line separators and noncharacters become the replacement character.
_STAND_INS = {code: 0x2400 + code for code in range(0x20)} | dict.fromkeys([0x2028, 0x2029, 0xFFFE, 0xFFFF], 0xFFFD)
_SCRIPT_MARKUP = re.compile(r"<(?=[/!]|script)", re.IGNORECASE)


def safe_text(text: str) -> str:
    """Return text that looks the same, but has visible control characters and cannot end a `<script>` element.

    Altair writes a chart into a `<script>` element without escaping it, even after the user has combined it with other
    charts. So the text itself must be harmless: an invisible word joiner follows each `<` that HTML would act on.
    """
    return _SCRIPT_MARKUP.sub("<\N{WORD JOINER}", text.translate(_STAND_INS))
