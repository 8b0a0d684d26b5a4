"""The SET parameters: their names, defaults and allowed values."""

import re
from datetime import date

from msgspec import Struct

from fexlang.connectors import ENGINES
from fexlang.errors import Code, FexError, suggestion


class Setting(Struct, frozen=True):
    default: str
    pattern: str
    allowed: str
    """The pattern in words."""
    keeps_case: bool = False


def _one_of(words: str) -> Setting:
    """Make a setting that takes one of some words. The first is the default."""
    choices = words.split()
    return Setting(choices[0], "|".join(map(re.escape, choices)), ", ".join(choices))


def _any_text(default: str) -> Setting:
    return Setting(default, ".*", "any text on one line", keeps_case=True)


SETTINGS: dict[str, Setting] = {
    "ACROSSPRT": _one_of("NORMAL COMPRESS"),
    "ALL": _one_of("OFF ON PASS"),
    "ALLOWCVTERR": _one_of("OFF ON"),
    "ASNAMES": _one_of("FOCUS ON OFF MIXED"),
    "BLEND-MODE": _one_of("COMMON-VALUES ALL-VALUES"),
    "BUSDAYS": Setting("_MTWTF_", "(?!_{7})[S_][M_][T_][W_][T_][F_][S_]", "seven places from Sunday, such as _MTWTF_"),
    "BYDISPLAY": _any_text(""),
    "CARTESIAN": _one_of("OFF"),
    "CDN": _one_of("OFF ON SPACE QUOTE COMMAS_DOT DOTS_COMMA SPACES_COMMA QUOTES_COMMA"),
    "CENT-ZERO": _one_of("OFF ON"),
    "CNOTATION": _one_of("ALL EXPLICIT PRINTONLY"),
    "COMPMISS": _one_of("ON OFF"),
    "COUNTWIDTH": _one_of("OFF ON 5 6 7 8 9"),
    "DATE_ORDER": _one_of("DEFAULT DMY MDY"),
    "DATEFORMAT": _one_of("MDY DMY YMD MYD"),
    "DEFCENT": Setting("19", r"\d\d", "a century, such as 19"),
    "DEFECHO": _one_of("OFF ON ALL NONE"),
    "DMPRECISION": Setting("OFF", r"OFF|\d", "OFF, or 0 to 9"),
    "EMPTYREPORT": _one_of("OFF ON ANSI"),
    "EQTEST": _one_of("WILDCARD EXACT"),
    "ERROROUT": _one_of("UNTESTED ON OFF"),
    "EXTRACT": _one_of("OFF"),
    "FIELDNAME": _one_of("NEW NOTRUNC OLD"),
    "FOOTNOTES": _one_of("AUTO SKIP KEEP"),
    "HDAY": _any_text(""),
    "HEADER_ROW": Setting("AUTO", "AUTO|NONE|[1-9][0-9]{0,3}", "AUTO, NONE, or a line's number"),
    "HNODATA": _any_text("."),
    "HOLDATTR": _one_of("FOCUS ON OFF CUBE"),
    "HOLDFORMAT": _one_of("BINARY ALPHA DATREC"),
    "HOLDLIST": _one_of("ALL PRINTONLY ALLKEYS EXPLICIT NOFOCLIST"),
    "HOLDMISS": _one_of("OFF ON"),
    "KEEPDEFINES": _one_of("OFF ON"),
    "KEEPFILTERS": _one_of("OFF ON"),
    "LEADZERO": _one_of("OFF ON"),
    "MATCHCOLUMNORDER": _one_of("GROUPED UNGROUPED"),
    "MESSAGE": _one_of("ON OFF"),
    "MISS_ON": _one_of("SOME ALL"),
    "MISSINGTEST": _one_of("DEFAULT NEW OLD"),
    "MULTIPATH": _one_of("COMPOUND SIMPLE"),
    "NODATA": _any_text("."),
    "NULL": _one_of("ON OFF"),
    "PARTITION_ON": _one_of("PENULTIMATE FIRST TABLE"),
    "PCOMMA": _one_of("OFF ON DFIX"),
    "QUOTE_ESCAPE": _one_of("DOUBLED BACKSLASH"),
    "RANK": _one_of("DENSE SPARSE"),
    "ROWS_AS_CODE": _one_of("REFUSED TRUSTED"),
    "SHORTPATH": _one_of("FOCUS SQL"),
    "SQLENGINE": _one_of(" ".join(["OFF", *ENGINES.own])),
    "SUMMARYLINES": _one_of("NEW OLD EXPLICIT"),
    "SUMPREFIX": _one_of("LST FST MIN MAX"),
    "SYSFILES": Setting("MASTER", r"\w{1,16}", "a type of file or an ending, such as FOCEXEC or CSV"),
    "TESTDATE": Setting("TODAY", r"TODAY|[1-9]\d{7}", "TODAY, or a date as yyyymmdd"),
    "TOTAL_ROW": _one_of("AUTO SKIP KEEP"),
    "TRACEOFF": _any_text(""),
    "TRACEON": _any_text(""),
    "WARNING": _one_of("ON OFF"),
    "WEEKFIRST": Setting("1", "(ISO)?[1-7]", "1 (Sunday) to 7, or ISO1 to ISO7"),
    "XRETRIEVAL": _one_of("ON OFF"),
    "YRTHRESH": Setting("0", r"-?\d\d?", "0 to 99, or a negative number of years before this one"),
}

SPELLINGS = {
    "MSG": "MESSAGE",
    "HOLDATTRS": "HOLDATTR",
    "PAGE": "PAGE-NUM",
    "STYLE": "STYLESHEET",
    "DFC": "DEFCENT",
    "YRT": "YRTHRESH",
}

# Styling, paging, the layout of traces, and tuning: kept and shown, with no effect.
_PRESENTATION = """
    2PARTNAME 3D ACCESSHTML ACCESSPDF ACROSSLINE ACROSSTITLE ACRSVRBTITL ALTBACKPERLINE ARCACHEMODE ARGRAPHENGIN
    ARGRAPHENGINE AROUTPUT ARTEMPLATE ARVERSION AUTODRILL AUTOFIT AUTOINDEX AUTOPATH BARNUMB BASEURL BINS BLANKINDENT
    BYPANEL BYTOC CACHE CACHELINES CASESTAT COMPONENT COMPOUND CSSURL DBLOAD DRILLMETHOD DROPBLNKLINE DUPLICATECOL
    EMBEDHEADING EMGSRV ESTRECORDS EXCELSERVURL EXPANDABLE EXPANDBYROW EXPANDBYROWTREE EXTAGGR EXTENDNUM EXTHOLD
    EXTSORT FILECOMPRESS FOCEXURL FOCFIRSTPAGE FOCHTMLURL FOCSTACK FOCTRANSFORM GRAPHDEFAULT GRAPHEDIT GRAPHENGINE
    GRAPHSERVURL GRAPHSTYLE GRID GRLEGEND GRMERGE GRMULTIGRAPH GRWIDTH GRXAXIS GTREND HAUTO HAXIS HIDENULLACRS
    HISTOGRAM HMAX HMIN HTMLARCHIVE HTMLCSS HTMLEMBEDIMG HTMLENCODE JSURL JSURLS LAYOUTGRID LINES LOOKGRAPH
    MDICARDWARN MDIENCODING MDIPROGRESS MORE NWTIMESTAMP OLAPGRMERGE OLAPPANE ONLINE-FMT ORIENTATION PAGE-NUM
    PAGE-SCALE PAGESIZE PANEL PAPER PARTITIONING PDFLINETERM PIE POPUPDESC PPTXGRAPHTYPE PPTXGROUP PREVIEW PRFTITLE
    PRINTPLUS PSPAGESETUP QUALTITLES REBUILDMSG SAVEMATRIX SHOWBLANKS SORTLIB SORTMATRIX SORTMEMORY SPACES SQLTOPTTF
    SQUEEZE STYLEMODE STYLESHEET SUBTOTALS TARGETFRAME TEMPERASE TITLELINE TRACESTAMP TRACEUSER TRACEWRAP UNITS VAUTO
    VAXIS VISBARORIENT VMAX VMIN VZERO WEBVIEWER WEBVIEWTARG WIDTH WPMINWIDTH XFOCUSBINS
"""
PRESENTATION = dict.fromkeys(_PRESENTATION.split(), _any_text(""))
# These would change values, which rows are read, or who may read them.
_UNSUPPORTED = """
    COLLATION CURSYM_F DBACSENSITIV DBAJOIN DBASOURCE DEFINES DTSTANDARD FILTER FIXRET FORMULTIPLE JOIN_LENGTH_MODE
    JOINOPT LANG ONFIELD PASS PERMPASS QUALCHAR RECORDLIMIT USER
"""
UNSUPPORTED = tuple(_UNSUPPORTED.split())


def find_setting(name: str, offset: int | None = None) -> tuple[str, Setting]:
    """A parameter's usual name and its description."""
    usual = SPELLINGS.get(name.upper(), name.upper())
    setting = SETTINGS.get(usual) or PRESENTATION.get(usual)
    if usual in UNSUPPORTED:
        raise FexError(Code.NOT_SUPPORTED, f"SET {usual} is not supported", offset=offset)
    if setting is None:
        message = f"there is no SET parameter {name}{suggestion(name, SETTINGS | PRESENTATION)}"
        raise FexError(Code.BAD_SETTING, message, offset=offset)
    return usual, setting


def check_setting(name: str, value: str, offset: int | None = None) -> tuple[str, str]:
    """Check a setting's name and value, and return them as they are stored."""
    usual, setting = find_setting(name, offset)
    stored = value if setting.keeps_case else value.strip().upper()
    is_allowed = re.fullmatch(setting.pattern, stored, re.ASCII) or (usual == "SQLENGINE" and stored in ENGINES)
    if not is_allowed or (usual == "TESTDATE" and not _is_day(stored)):
        raise FexError(Code.BAD_SETTING, f"{usual} cannot be {value!r}; it takes {setting.allowed}", offset=offset)
    return usual, stored


def setting_warnings(name: str, value: str) -> list[str]:
    """Warn that NULL = OFF has no effect. It is no error: procedures set FOCUS's default back after an extract."""
    if (name, value) == ("NULL", "OFF"):
        return ["NULL = OFF has no effect: a missing value is still written as an empty item, not as 0 or a blank"]
    return []


def _is_day(text: str) -> bool:
    try:
        return text == "TODAY" or bool(date.fromisoformat(text))
    except ValueError:
        return False
