"""Ways to harm a stored collection."""

import sqlite3
from contextlib import closing

from crossbits.collection.store.database import FILE, PAGE_BYTES, TABLES


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 64]) + data[middle + 1 :]


def sql(folder, statement, *values):
    with closing(sqlite3.connect(folder / FILE)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def harm(folder, table, how="flip"):
    """Flip a bit in a table's middle row, delete all its rows, or overwrite its first page with zeros."""
    if how == "flip":
        ids = sql(folder, f"SELECT id FROM {table} ORDER BY id")
        column, (id,) = "text" if table == "items" else TABLES[table][-1].split()[0], ids[len(ids) // 2]
        ((data,),) = sql(folder, f"SELECT CAST({column} AS BLOB) FROM {table} WHERE id = ?", id)
        sql(folder, f"UPDATE {table} SET {column} = ? WHERE id = ?", flipped(data), id)
    elif how == "delete":
        sql(folder, f"DELETE FROM {table}")
    else:
        ((page,),) = sql(folder, "SELECT rootpage FROM sqlite_master WHERE name = ?", table)
        zero_page(folder, page)


def zero_page(folder, page):
    with (folder / FILE).open("r+b") as file:
        file.seek((page - 1) * PAGE_BYTES)
        file.write(bytes(PAGE_BYTES))


def harm_file(folder, part, how="flip"):
    """Harm one file of an older format."""
    data = (file := next(folder.glob(f"{part}*"))).read_bytes()
    file.unlink() if how == "delete" else file.write_bytes(flipped(data) if how == "flip" else data[:-9])
