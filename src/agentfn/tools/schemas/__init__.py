"""JSON schemas, put into the forms that providers take."""
