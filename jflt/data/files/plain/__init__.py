"""Reads plain files: text, CSV, JSON and Abbadingo's format.

Such a file does not say which column is which, or what its symbols are, so both are inferred. If a
file could be read in two ways, it is refused with the flag that would settle the matter.

    reader.py     `read_plain`, which calls the others in this order
    cells.py      cuts the lines of a text or CSV file into cells
    headers.py    finds which of those columns is which
    records.py    parses JSON, in place of the two above
    abbadingo.py  parses Abbadingo's format, likewise
    masked.py     recognises a column of targets by the -100 in it
    rows.py       the `Table` that each of those parsers returns
    symbols.py    cuts a table's strings into symbols
    pairs.py      recognises a column of answers, and cuts those into symbols

A column's *role* is what it holds: "string", "label", "targets", "answer" or "split".
"""
