"""Reports: a request's lines with titles, headings and totals, as text or HTML."""
