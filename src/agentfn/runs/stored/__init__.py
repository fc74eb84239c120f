"""What is stored of a run: its formats, its tables, and each transaction on them."""
