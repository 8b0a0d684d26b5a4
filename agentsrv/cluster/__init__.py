"""Several hosts on one store. Nothing here is imported unless `[cluster] broker` is set."""
