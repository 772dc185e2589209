"""Every kind of term, and which one some columns make."""

from gddist.design.terms.category import Category
from gddist.design.terms.dense_vector import DenseVector
from gddist.design.terms.factors import Factor
from gddist.design.terms.number import Number
from gddist.design.terms.number_by_category import NumberByCategory
from gddist.design.terms.product import Product
from gddist.design.terms.sparse_vector import SparseVector
from gddist.design.terms.term import Term
from gddist.sources.numbers import Vectors

_KINDS: list[type[Term]] = [Number, Product, Category, NumberByCategory, DenseVector, SparseVector]
TERMS = {term.kind: term for term in _KINDS}

_SPARSE_FRACTION = 0.25


def term_of(*parts: str | Factor) -> Term:
    """The term of one column, or the interaction of two. A number is given by its column's name."""
    numbers = [part for part in parts if isinstance(part, str)]
    factors = tuple(dict.fromkeys(part for part in parts if isinstance(part, Factor)))
    if not numbers:
        return Category(factors)
    if factors:
        return NumberByCategory(numbers[0], factors[0])
    return Number(numbers[0]) if len(numbers) == 1 else Product(numbers[0], numbers[1])


def vector_term(column: str, examples: Vectors) -> Term | None:
    """The term that suits some of a column's vectors. None if they are all null or empty."""
    lengths = examples.widths[examples.widths > 0]
    if not len(lengths):
        return None
    length, entries = int(lengths[0]), len(examples.values) // len(lengths) + 1
    if examples.listed.any() and entries < _SPARSE_FRACTION * length:
        return SparseVector(column, length, entries)
    return DenseVector(column, length)
