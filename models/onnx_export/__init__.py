"""A model as an ONNX graph. Importing this loads `onnx`, so only an export does."""
