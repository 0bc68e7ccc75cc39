"""Newton's method for penalised logistic and squared hinge losses.

`solve` picks a way to find each step (`steps`, `conjugate`, `lasso`), `driver` takes the steps,
`sampling` picks the rows for a Hessian, and `loss` and `design` alone touch the data.
"""
