"""The families, by the name that a job gives as its loss."""

from gddist.families.family import Family
from gddist.families.labels import Logistic, Multinomial
from gddist.families.robust import Absolute, Huber, Quantile
from gddist.families.squared import Squared
from gddist.families.tweedie import Gamma, Poisson, Tweedie

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (Squared, Logistic, Multinomial, Poisson, Gamma, Tweedie, Huber, Absolute, Quantile)
}
