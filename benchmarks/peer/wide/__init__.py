"""The peer's side of `./dev bench wide`, which draws the cases, checks them and times both sides.

A case is a function from a `Draw` to a `Case`, listed in the CASES of ops.py, composed.py,
layers.py, graphs.py, models.py or data.py. Its twin in benchmarks/wide/ has the same name.
"""
