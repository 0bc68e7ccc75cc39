"""Newton's method for penalised logistic and squared hinge losses.

`solve` picks a way to find each step (`steps`, `conjugate`, `lasso`), `driver` takes the steps,
and `loss` and `design` are the only parts that touch the data.
"""
