"""Work for workers that imports nothing."""


def echo(_, coefficients):
    return coefficients.copy()
