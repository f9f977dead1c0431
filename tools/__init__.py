"""Developer tools: cross-builds, benchmarks, fuzzing and model training."""
