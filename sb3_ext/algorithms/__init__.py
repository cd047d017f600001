"""The SB3 classes, their learners and their shared maths."""
