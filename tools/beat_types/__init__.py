"""Training and evaluation of the beat classifier, and of the HRV that follows from it."""
