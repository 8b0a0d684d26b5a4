"""What the text formats share: records, decoding, type inference, bad records and the columnar copy."""
