"""The names of the variables, such as &LINES and &RETCODE, in which a command leaves its counts and codes."""

COUNTS = frozenset(
    {"&LINES", "&RECORDS", "&TRANS", "&ACCEPTS", "&INPUT", "&CHNGD", "&DELTD"}
    | {"&DUPLS", "&NOMATCH", "&INVALID", "&FORMAT", "&REJECTS", "&DBMSERR"}
)
OUTCOMES = COUNTS | {"&RETCODE", "&FOCERRNUM", "&EXITRC"}
"""Reading one of these first runs the commands that it is about."""
