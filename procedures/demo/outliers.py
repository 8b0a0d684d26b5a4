"""The function of the Python step in unusual_orders.fex."""

import pyarrow as pa
import pyarrow.compute as pc


def find(orders: pa.Table, deviations: float) -> dict[str, object]:
    """Find the orders whose amount lies far above the mean."""
    amounts = orders["AMOUNT"].cast(pa.float64())
    limit = pc.mean(amounts).as_py() + deviations * pc.stddev(amounts).as_py()
    print(f"an order is unusual above {limit:.2f}")
    unusual = orders.filter(pc.greater(amounts, limit))
    return {"count": unusual.num_rows, "unusual": unusual}
