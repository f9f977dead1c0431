"""Definition, training and evaluation of the rhythm network."""
