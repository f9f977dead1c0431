"""Synthetic ECG and PPG, and noise augmentation, for training."""
