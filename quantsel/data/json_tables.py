"""Find the table in a JSON document, however an exchange or a broker has wrapped it."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from quantsel.data.cells import kind_of
from quantsel.data.sheet import NoPricesError

JSON = {".json", ".jsonl", ".ndjson"}


def json_table(text: str, name: str) -> pd.DataFrame:
    """The largest table. Several alike, each under its symbol, become one with a symbol column."""
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        document = [json.loads(line) for line in text.splitlines() if line.strip()]
    if not (tables := list(_tables(document, ()))):
        raise NoPricesError(f"{name} holds no table")
    path, table = max(tables, key=lambda found: found[1].size)
    alike = {p[-1]: t for p, t in tables if p and p[:-1] == path[:-1] and list(t) == list(table)}
    if "prices" in alike and list(table) == [0, 1]:  # CoinGecko's, with market caps and volumes
        table = pd.concat({k: t.groupby(0)[1].last() for k, t in alike.items()}, axis=1)
        table = table.reset_index(names="time")
    elif len(alike) > 1:
        # With no names, a leading column of words is the symbol.
        table = pd.concat(alike, names=["symbol"]).droplevel(1).reset_index()
        if table.columns[1] == 0:
            table.columns = range(table.shape[1])
    return table.infer_objects()


def _tables(node: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], pd.DataFrame]]:
    if isinstance(node, list) and node:
        if all(isinstance(row, list) for row in node):
            yield path, pd.DataFrame(node)
        elif all(isinstance(row, dict) for row in node):
            if any(isinstance(value, list) for value in node[0].values()):
                for row in node:
                    yield from _tables(row, (*path, str(row.get("symbol", ""))))
            else:
                yield path, pd.json_normalize(node)
    elif isinstance(node, dict) and node:
        if {"columns", "data"} <= node.keys():  # as pandas writes with orient="split"
            yield path, pd.DataFrame(node["data"], node.get("index"), node["columns"])
        elif _by_stamp(node):
            yield path, pd.DataFrame.from_dict(node, orient="index").reset_index(names="")
        elif all(isinstance(column, dict) and _by_stamp(column) for column in node.values()):
            yield path, pd.DataFrame(node).reset_index(names="")
        else:
            columns = dict(_columns(node))
            for rows in set(map(len, columns.values())):
                if len(full := {k: v for k, v in columns.items() if len(v) == rows}) > 1:
                    yield path, pd.DataFrame(full)
            for key, child in node.items():
                yield from _tables(child, (*path, key))


def _by_stamp(node: dict[str, Any]) -> bool:
    return kind_of(next(iter(node), "")) in ("date", "number")


def _columns(node: dict[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    """Lists of plain values at any depth, since Yahoo keeps its stamps apart from its prices."""
    for key, child in node.items():
        inner = child[0] if isinstance(child, list) and len(child) == 1 else child
        if isinstance(inner, dict):
            yield from _columns(inner)
        elif isinstance(child, list) and child and not isinstance(child[0], list | dict):
            yield key, child
