"""A worksheet's cells, for the Excel connector and for the server's previews and downloads."""
