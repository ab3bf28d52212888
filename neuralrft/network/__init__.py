"""Networks: a circuit built into layers of neurons."""
