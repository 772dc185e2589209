"""Which terms a penalty is on: those that the job names, or for `l2: auto` the thin ones."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from gddist.core.errors import InvalidInput
from gddist.core.messages import nearest
from gddist.design.design import Design
from gddist.design.encoding import Encoding
from gddist.design.statistics import Statistics
from gddist.design.terms.term import Term
from gddist.options.sections import Model

Value = TypeVar("Value")

THIN_ROWS = 30


def _terms_by_name(design: Design) -> dict[str, Term]:
    """An interaction answers to its columns in either order."""
    reversed_names = {":".join(reversed(term.columns)): term for term in design.terms}
    return reversed_names | {term.name: term for term in design.terms}


def check_term_names(design: Design, model: Model) -> None:
    for key, penalty in (("l1", model.l1), ("l2", model.l2)):
        if not isinstance(penalty, dict):
            continue
        terms = _terms_by_name(design)
        if unknown := [name for name in penalty if name not in terms]:
            names = [term.name for term in design.terms]
            raise InvalidInput(
                f"model.{key} names {unknown[0]!r}, which is no feature or interaction. {nearest(unknown[0], names)}"
            )
        if len({terms[name] for name in penalty}) < len(penalty):
            raise InvalidInput(f"model.{key} names one interaction twice, as a:b and as b:a. Keep one.")


def by_term(design: Design, by_name: Mapping[str, Value]) -> dict[Term, Value]:
    terms = _terms_by_name(design)
    return {terms[name]: value for name, value in by_name.items()}


def thin_terms(encoding: Encoding, statistics: Statistics) -> list[Term]:
    """The terms with a level that has few rows, or only one outcome."""
    rare = (statistics.rows > 0) & (statistics.rows < THIN_ROWS)
    thin = (rare | ~np.isnan(statistics.sole_outcomes)) & ~statistics.constant
    return [term for term, span in encoding.spans.items() if not term.is_dense and thin[span].any()]
