"""What a translation takes over from its source as it was typed."""

import regex

# The look-behinds make each run of letters be scanned once, not once from every position.
VERBATIM = regex.compile(
    r"""(
        (?<![A-Za-z0-9+]) (?: [A-Za-z][A-Za-z0-9+]*+:// | [Ww]{3}\. )
        [^\s<>"]* [^\s<>".,;:!?)\]'’”»]
      | (?<![\w.+-]) [\w.+-]++ @ [\w-]++ (?: \.[\w-]++ )+
      | (?<![\w.-]) (?: [\w-]++ \. ){1,6} (?: com|org|net|edu|gov|io ) \b (?: /[^\s<>"]* [\w/] )?
      | (?: [0-9\#*] \uFE0F? \u20E3 | \p{Extended_Pictographic} | \p{Regional_Indicator} )
        [\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}\uFE0F\u200D\U000E0020-\U000E007F]*+
    )""",
    regex.VERBOSE,
)
"""URLs, mail addresses and emoji, in one group: what no translator should touch."""


def match_case(typed: str, translation: str) -> str:
    """`translation` in capitals, or with a first capital, if `typed` was."""
    if typed.lower() == translation.lower():
        return typed
    if typed.isupper() and len(typed) > 1:
        return translation.upper()
    if typed[:1].istitle():
        return translation[:1].title() + translation[1:]
    return translation
