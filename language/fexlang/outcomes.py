"""The variables in which a command leaves its figures."""

COUNTS = frozenset(
    {"&LINES", "&RECORDS", "&TRANS", "&ACCEPTS", "&INPUT", "&CHNGD", "&DELTD"}
    | {"&DUPLS", "&NOMATCH", "&INVALID", "&FORMAT", "&REJECTS", "&DBMSERR"}
)
OUTCOMES = COUNTS | {"&RETCODE", "&FOCERRNUM", "&EXITRC"}
"""Reading one of these first runs the commands that it is about."""
