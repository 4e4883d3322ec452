"""The one reader, for uploads and for files posted to a predict route.

formats ─► delimited, workbook, records, columnar ─► tidy ─► profile (a dataset)
                                                          └► tables  (a model's input)
"""
