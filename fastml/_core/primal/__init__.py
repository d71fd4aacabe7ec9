"""One solver for linear classifiers: logistic, softmax, hinge and squared hinge losses.

`passes` sums a loss and its derivatives over the rows, `objective` adds the penalty, `steps` turns
curvature into a direction, and `newton` drives them; `wide` gives it a start where columns far
outnumber rows. The parameters `theta` have a column for each margin: its slopes on the centred
columns, and last its intercept. The solver sees them flat.
"""
