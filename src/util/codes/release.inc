CUARCH_CODE(torch_variant_missing, "torch-variant-missing", "PyTorch ships no build for a variant's CUDA version.")
CUARCH_CODE(pin_mismatch, "pin-mismatch", "A shared requirements file names an index, or pins of another CUDA version.")
CUARCH_CODE(version_drift, "version-drift", "A place that repeats the default CUDA version says another.")
