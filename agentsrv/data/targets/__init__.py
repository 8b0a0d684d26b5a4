"""Puts a request's rows where HOLD, SAVE or PCHOLD says."""
