"""Where rows go: HOLD, SAVE and PCHOLD in each data format."""
