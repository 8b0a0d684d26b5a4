"""What the text formats share: layouts, two readers, type inference, bad records and the columnar copy.

The careful reader defines what a file holds: a layout cuts it into records in Python, and a `Decoder` converts each
item in SQL. The quick reader, in `quick/`, stands in front of it for large files.
"""
