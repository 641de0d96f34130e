"""Makes a user's names and values safe to show in a chart."""

from __future__ import annotations

import re

# SVG cannot hold most control characters, and its renderer aborts the process on one. Unicode has a picture of each.
_STAND_INS = {code: 0x2400 + code for code in range(0x20)} | dict.fromkeys([0x2028, 0x2029, 0xFFFE, 0xFFFF], 0xFFFD)
_SCRIPT_MARKUP = re.compile(r"<(?=[/!]|script)", re.IGNORECASE)


def displayed(text: str) -> str:
    """Give text that looks the same, with control characters made visible, and that cannot end a `<script>` element.

    Altair writes a chart into such an element without escaping it, also when the user has combined that chart with
    others. So the text itself must be harmless: an invisible word joiner follows each `<` that HTML would act on there.
    """
    return _SCRIPT_MARKUP.sub("<\N{WORD JOINER}", text.translate(_STAND_INS))
