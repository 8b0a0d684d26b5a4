"""The synonyms over the run history. DataMigrator's fields come first, and ours after them."""

_ETLLOG = {
    "DATE": "A20",
    "USER": "A32V",
    "JOBNAME": "A23V",
    "APPNAME": "A64V",
    "REQ_NAME": "A64V",
    "COUNTER": "I18",
    "MESSAGE": "A255V",
    "MSGCODE": "A12V",
    "RUN_ID": "I18",
    "TOP_RUN_ID": "I18",
    "LOGGED": "HYYMDs",
    "KIND": "A8V",
}
_ETLSTATS = {
    "S_REQ_ID": "A23V",
    "S_USERID": "A32V",
    "S_APPNAME": "A64V",
    "S_REQ_NAME": "A64V",
    **dict.fromkeys(("STAT_SBM_T", "STAT_STRT_T", "STAT_END_T"), "HYYMDs"),
    "REQ_RC": "I11",
    **dict.fromkeys(("RUN_ID", "PARENT_RUN_ID", "TOP_RUN_ID"), "I18"),
    "RUN_STATUS": "A12V",
    "RUN_ERROR": "A255V",
    "AGENT": "A64V",
    "STEP": "A64V",
    **dict.fromkeys(("ROW_NUMBER", "RUN_MS", "ROWS_READ", "ROWS_WRITTEN", "ROWS_REJECTED"), "I18"),
}
HISTORY_FIELDS = {"ETLLOG": _ETLLOG, "ETLSTATS": _ETLSTATS}
"""Each synonym's fields, with their formats."""
