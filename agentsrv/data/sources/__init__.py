"""Where rows come from: HOLD files, and files with or without a Master."""
