"""One ONNX file from an image to results, checked against the model that it came from."""
