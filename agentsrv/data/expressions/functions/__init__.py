"""Built-in functions: each family is a module of SQL templates, called `in_requests` or as a `scalar`."""
