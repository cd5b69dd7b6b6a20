"""Numbers, truth values and dates as people write them. Each function gives SQL over one cell.

Values are DOUBLE, and NULL where the cell does not hold such a thing.
"""

import re
from collections.abc import Sequence

from liftproof.table.engine import among, literal, literals
from liftproof.table.labels import FALSE_WORDS, MISSING_VALUES, TRUE_WORDS

_CODES = "USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr|zł"
CURRENCY = rf"[A-Z]{{0,2}}\p{{Sc}}|{_CODES}"
ISO = r"\d{4}-\d\d-\d\d.*"
_WITH_OFFSET = ISO + r":[\d.]+[+-][\d:]+"
_DOUBT = "'inf'::DOUBLE"
_GROUP = r"\p{Zs}'\x{2019}"
_TIME = r"([ T,]+\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?)?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_DOTTED = r"\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
_YEAR_LAST = r"\d\d?[-/]\d\d?[-/](\d\d|\d{4})"
_NAMED_MONTH = r"(\d\d?[-/. ]+[A-Za-z]+|[A-Za-z]+[-/. ]+\d\d?)[-/., ]+(\d\d|\d{4})"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_WORDS = re.compile(rf"[^\d=]*|(?!{_CODES}|{_MONTHS})[a-z]\w*(?:[- ].*)?", re.IGNORECASE)
_KNOWN_WORDS = frozenset((*TRUE_WORDS, *FALSE_WORDS, *MISSING_VALUES))


def only_labels(cells: Sequence[str]) -> bool:
    """A quick test, on distinct cells, that spares most columns of labels the slow ones."""
    known = _KNOWN_WORDS.issuperset(cell.strip().lower() for cell in cells)
    return not known and all(map(_WORDS.fullmatch, cells))


def trimmed(cell: str) -> str:
    """Without padding, and without the ="..." that keeps a spreadsheet from dropping zeros."""
    bare = f"trim({cell}, ' \t\r\n\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}')"
    unwrapped = f"""regexp_replace({bare}, '^="(.*)"$', '\\1')"""
    return f"CASE WHEN {is_padded(cell)} THEN {unwrapped} ELSE {cell} END"


def is_padded(cell: str) -> str:
    """True at least wherever `trimmed` changes the cell."""
    return f"regexp_matches({cell}, '^[^!-<>-~]|[^!-~]$')"


def is_missing(text: str) -> str:
    return f"({text} IS NULL OR {among(f'lower({text})', MISSING_VALUES)})"


def is_integer(text: str) -> str:
    return f"coalesce(TRY_CAST({text} AS BIGINT)::VARCHAR = {text}, false)"


def plain(decimal: str, signs: str = "+-") -> str:
    """The pattern of a number as machines write it."""
    return rf"[{signs}]?(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"


def bare_number(text: str, decimal: str | None, zeros: bool) -> str:
    """A plain number by a cast alone. Any other cell, unless it is empty, is not finite.

    Without a `decimal` mark it must be whole. `zeros` allows leading zeros.
    """
    # The cast would also take 1_000, and +-1 or padded zeros, which sort before the comma.
    doubts = [f"{text} < ','", f"contains({text}, '_')"]
    if not zeros:
        doubts.append(f"({text} >= '00' AND {text} < '0:')")
    if decimal != ".":
        doubts.append(f"contains({text}, '.')")
    pointed = f"replace({text}, ',', '.')" if decimal == "," else text
    return f"""CASE WHEN {" OR ".join(doubts)} THEN if({text} = '', NULL, {_DOUBT})
        WHEN {text} IS NOT NULL THEN coalesce(TRY_CAST({pointed} AS DOUBLE), {_DOUBT}) END"""


def or_doubt(text: str, value: str) -> str:
    """`value`, but infinite rather than NULL where the cell is not empty."""
    return f"CASE WHEN {text} <> '' THEN coalesce({value}, {_DOUBT}) END"


def reads_two_ways(text: str) -> str:
    """Whether a number's only mark could set off either decimals or thousands, as in 1,234."""
    return _matches(text, r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")


def number(text: str, decimal: str) -> str:
    """With thousands marks, a currency or percent sign, and an accountant's negative."""
    group = "." if decimal == "," else ","
    whole = (
        rf"(\d+|[1-9]\d{{0,2}}([{group}{_GROUP}]\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}})"
    )
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)"
    money = rf"(({CURRENCY})\p{{Zs}}*)?{digits}(\p{{Zs}}*({CURRENCY}))?"
    minus = r"[-\x{2212}\x{2013}]"
    sign = rf"(\+|{minus})"
    forms = [
        rf"{sign}?{money}",
        rf"({CURRENCY})\p{{Zs}}*({sign}{digits}|\({digits}\))",
        rf"\({money}\)|{digits}{minus}",
        rf"{sign}?{digits}\p{{Zs}}*%",
    ]
    core = f"regexp_extract({text}, '[{decimal}]?[0-9](.*[0-9])?')"
    bare = f"replace(regexp_replace({core}, '[^0-9{decimal}]', '', 'g'), ',', '.')"
    negative = f"regexp_matches({text}, {literal(minus + '|[(]')})"
    # Shifting the exponent makes 12.3% exactly 0.123, which dividing by 100 would not.
    percent = f"CASE WHEN ends_with({text}, '%') THEN 'e-2' ELSE '' END"
    return f"""CASE
        WHEN {_matches(text, plain(decimal))} THEN TRY_CAST(replace({text}, ',', '.') AS DOUBLE)
        WHEN {_matches(text, "|".join(forms))}
        THEN TRY_CAST(CASE WHEN {negative} THEN '-' ELSE '' END || {bare} || {percent} AS DOUBLE)
    END"""


def truth(text: str) -> str:
    yes, no = (among(f"lower({text})", words) for words in (TRUE_WORDS, FALSE_WORDS))
    return f"CASE WHEN {yes} THEN 1 WHEN {no} THEN 0 END::DOUBLE"


def days(moment: str) -> str:
    """A date or timestamp as whole days since 1970, in UTC."""
    return f"floor(epoch({moment}) / 86400)"


def iso_moment(text: str) -> str:
    """A TIMESTAMP would drop an offset, and a TIMESTAMPTZ would read the rest in local time."""
    return f"""CASE
        WHEN {_matches(text, _WITH_OFFSET)}
        THEN make_timestamp(epoch_us(TRY_CAST({text} AS TIMESTAMPTZ)))
        WHEN {_matches(text, ISO)} THEN TRY_CAST({text} AS TIMESTAMP)
    END"""


def date(text: str, order: str) -> str:
    """Year first, with the month's name, or with day and month in the given `order`."""
    first, second = ("%d", "%m") if order == "dmy" else ("%m", "%d")
    day = f"regexp_replace({text}, {literal(_TIME + '$')}, '')"
    parts = f"regexp_replace({day}, '[-/., ]+', ' ', 'g')"

    def parsed(*formats: str) -> str:
        return f"try_strptime({parts}, [{literals(formats)}])"

    named = [f"{a} {year}" for year in ("%y", "%Y") for a in ("%d %b", "%d %B", "%b %d", "%B %d")]
    return days(f"""CASE
        WHEN {_matches(text, ISO)} THEN {iso_moment(text)}
        WHEN {_matches(day, _YEAR_FIRST)} THEN {parsed("%Y %m %d")}
        WHEN {_matches(day, _DOTTED)}
        THEN {parsed("%d %m %y", "%d %m %Y")}
        WHEN {_matches(day, _YEAR_LAST)}
        THEN {parsed(f"{first} {second} %y", f"{first} {second} %Y")}
        WHEN {_matches(day, _NAMED_MONTH)}
        THEN {parsed(*named)}
    END""")


def _matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"
