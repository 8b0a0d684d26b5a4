"""The users' code that `python_steps` gives to agentsrv and to its peers alike."""

from pathlib import Path


def write_label(folder, id, label):
    Path(f"{folder}/{id}.txt").write_text(label + "\n")


def add_totals(orders):
    import pyarrow.compute as pc

    return {"priced": orders.append_column("TOTAL", pc.multiply(orders["QTY"], orders["PRICE"]))}
