"""How finely every backend cuts a Bézier stroke into straight pieces.

A stroke of degree n whose control points' second differences are at most m long is cut into
clamp(ceil(sqrt(n * (n - 1) * m / (8 * TOLERANCE))), 1, MOST_PIECES) equal steps of t, in float64.
That is Wang's bound: no chord then strays more than TOLERANCE from the curve.
"""

TOLERANCE = 1 / 16  # pixels
MOST_PIECES = 1024
