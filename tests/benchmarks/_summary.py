"""The closing table: the main targets, from one run."""

from agentsrv_client.cli.layout import table as aligned

HEADLINES = {
    "fan_out": "A new agent for each row",
    "python_steps": "A Python function for each row",
    "server": "The same over HTTP, 16 clients",
    "summaries": "TPC-H query 1; a narrow sum",
    "groups": "FOR EACH GROUP into 50 files",
    "dialogue": "-REPEAT with a conditional -SET",
    "requests": "Large grouped sum, sort, join",
    "bare_loads": "CSV with no Master into PostgreSQL",
    "databases": "PostgreSQL to PostgreSQL",
    "start_up": "agentsrv run hello, no server",
}


def table(results):
    rows = [[title, *_cells(results[name].figures)] for name, title in HEADLINES.items() if name in results]
    lines = aligned([["Work", "Against", "Measured", "Target", "", "Our speed over others"], *rows]) if rows else []
    missed = [name for name, part in results.items() if any(each.missed and not each.headline for each in part.figures)]
    failed = [name for name, part in results.items() if part.failed]
    for label, names in {"Other targets were missed in": missed, "These failed": failed}.items():
        lines += [f"{label}: {', '.join(names)}."] * bool(names)
    return "\n".join([*lines, f"It took {sum(part.seconds for part in results.values()) / 60:.1f} minutes."])


def _cells(figures):
    main = [figure for figure in figures if figure.headline]
    if not main:
        return ["", "", "", "NOT MEASURED", ""]
    works, others = {figure.work for figure in main}, {}
    for figure in figures:
        if figure.work in works and not figure.headline:
            others.setdefault(figure.peer, []).append(f"{figure.speed:.2f}")
    return [
        main[0].peer,
        f"{', '.join(f'{figure.value:.2f}' for figure in main)} {main[0].unit}",
        main[0].target,
        "MISSED" if any(figure.missed for figure in main) else "met",
        "; ".join(f"{peer} {', '.join(speeds)}" for peer, speeds in others.items()),
    ]
