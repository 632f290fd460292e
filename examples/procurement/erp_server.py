"""A made-up purchasing system, as an MCP server on standard input and output.

Like many real ones it does not notice a repeated request: each call to order_create is one more
order. It uses only the standard library, so that it starts in a moment.
"""

import json
import sqlite3
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

HERE = Path(__file__).parent
SUPPLIERS: dict[str, Json] = json.loads((HERE / "suppliers.json").read_text(encoding="utf-8"))
ITEMS = sorted({item for supplier in SUPPLIERS.values() for item in supplier["prices"]})
FIELDS: dict[str, Json] = {
    "supplier": {"title": "Supplier", "type": "string", "enum": list(SUPPLIERS)},
    "item": {"title": "Item", "type": "string", "enum": ITEMS},
    "quantity": {"title": "Quantity", "type": "integer", "minimum": 1, "maximum": 1_000_000},
    "unit_price": {"title": "Unit price in EUR", "type": "number"},
    "site": {"title": "Deliver to", "type": "string", "enum": ["North plant", "South plant"]},
    "cost_centre": {"title": "Cost centre", "type": "string", "minLength": 1},
    "order_id": {"title": "Order number", "type": "integer", "minimum": 1, "maximum": 1_000_000},
}
TABLE = """CREATE TABLE IF NOT EXISTS orders (
    id          INTEGER PRIMARY KEY,
    supplier    TEXT NOT NULL,
    item        TEXT NOT NULL,
    quantity    INTEGER NOT NULL CHECK (typeof(quantity) = 'integer' AND quantity > 0),
    unit_price  REAL NOT NULL,
    shipping    REAL NOT NULL,
    site        TEXT NOT NULL,
    cost_centre TEXT NOT NULL,
    changes     INTEGER NOT NULL DEFAULT 0
)"""
ORDERS = "SELECT *, round(quantity * unit_price + shipping, 2) AS total_eur FROM orders"


class Refused(Exception):
    """Its words go to the model."""


class Erp:
    def __init__(self, file: Path) -> None:
        file.parent.mkdir(exist_ok=True)
        self.db = sqlite3.connect(file, isolation_level=None)
        self.db.row_factory = sqlite3.Row
        self.db.execute(TABLE)

    def supplier_list(self) -> Json:
        """List the suppliers, and the items that each sells."""
        return {name: list(supplier["prices"]) for name, supplier in SUPPLIERS.items()}

    def supplier_quote(self, supplier: str, item: str, quantity: int) -> Json:
        """Get a supplier's price for a quantity of an item, and its delivery record."""
        terms = dict(SUPPLIERS.get(supplier, {}))
        price = terms.pop("prices", {}).get(item)
        if price is None:
            raise Refused(f"{supplier} does not sell {item}. supplier_list says who does.")
        total = round(quantity * price + terms["shipping"], 2)
        return {"supplier": supplier, "unit_price": price, "total_eur": total, **terms}

    def order_list(self) -> Json:
        """List the latest 50 purchase orders, newest first."""
        rows = self.db.execute(f"{ORDERS} ORDER BY id DESC LIMIT 50")
        return {"orders": [dict(row) for row in rows]}

    def order_create(
        self,
        supplier: str,
        item: str,
        quantity: int,
        unit_price: float,
        site: str,
        cost_centre: str,
    ) -> Json:
        """Place a purchase order at the quoted unit price."""
        quote = self.supplier_quote(supplier, item, quantity)
        # The price is an argument so that the approvers see it, and they must see the true one.
        if unit_price != quote["unit_price"]:
            raise Refused(f"Nothing was ordered: the unit price is {quote['unit_price']}.")
        added = self.db.execute(
            "INSERT INTO orders (supplier, item, quantity, unit_price, shipping, site, cost_centre)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (supplier, item, quantity, unit_price, quote["shipping"], site, cost_centre),
        )
        return self.order(added.lastrowid)

    def order_change(self, order_id: int, quantity: int) -> Json:
        """Change the quantity of a purchase order."""
        update = "UPDATE orders SET quantity = ?, changes = changes + 1 WHERE id = ?"
        self.db.execute(update, (quantity, order_id))
        return self.order(order_id)

    def order(self, order_id: int | None) -> Json:
        row = self.db.execute(f"{ORDERS} WHERE id = ?", (order_id,)).fetchone()
        if row is None:
            raise Refused(f"There is no order {order_id}. order_list has the numbers.")
        return dict(row)


@dataclass
class Tool:
    run: Callable[..., Json]
    read_only: bool

    def describe(self) -> Json:
        names = [name for name in self.run.__annotations__ if name != "return"]
        return {
            "name": self.run.__name__,
            "description": self.run.__doc__,
            "inputSchema": {
                "type": "object",
                "properties": {name: FIELDS[name] for name in names},
                "required": names,
                "additionalProperties": False,
            },
            "annotations": {"readOnlyHint": self.read_only},
        }

    def call(self, arguments: Json) -> Json:
        try:
            text, failed = json.dumps(self.run(**arguments)), False
        except (Refused, TypeError, sqlite3.Error) as error:
            text, failed = str(error), True
        return {"content": [{"type": "text", "text": text}], "isError": failed}


def answer(tools: dict[str, Tool], method: str, params: Json) -> Json:
    match method:
        case "initialize":
            greeting = {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "erp", "version": "1"},
            }
            return {"result": greeting}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [tool.describe() for tool in tools.values()]}}
        case "tools/call" if params.get("name") in tools:
            return {"result": tools[params["name"]].call(params.get("arguments") or {})}
        case "tools/call":
            return {"error": {"code": -32602, "message": "There is no such tool."}}
        case _:
            return {"error": {"code": -32601, "message": "There is no such method."}}


def main() -> None:
    erp = Erp(HERE / "erp-data" / "orders.db")
    tools = [
        Tool(erp.supplier_list, read_only=True),
        Tool(erp.supplier_quote, read_only=True),
        Tool(erp.order_list, read_only=True),
        Tool(erp.order_create, read_only=False),
        Tool(erp.order_change, read_only=False),
    ]
    by_name = {tool.run.__name__: tool for tool in tools}
    for line in sys.stdin.buffer:
        request: Json = json.loads(line)
        if "id" in request:
            outcome = answer(by_name, request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)


if __name__ == "__main__":
    main()
