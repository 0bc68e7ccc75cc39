"""Least squares: the estimators, and the solvers behind them.

`solve.py` chooses the route. `problem.py` and `state.py` reduce the rows to O(d^2) numbers,
`basis.py` factorises those, and `refine.py` corrects the result against the rows themselves.
"""
