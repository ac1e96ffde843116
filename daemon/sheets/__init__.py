"""Tables in the files that spreadsheets save: workbooks and delimited text."""
