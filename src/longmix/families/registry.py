"""Families by name."""

from longmix.errors import ModelError, check_choice, listing
from longmix.families import categorical, continuous, counts
from longmix.families.family import Family
from longmix.families.inflation import ZeroInflated
from longmix.families.links import LINKS

FAMILIES: dict[str, type[Family]] = {
    "gaussian": continuous.Gaussian,
    "binomial": counts.Binomial,
    "betabinomial": counts.BetaBinomial,
    "poisson": counts.Poisson,
    "negbin": counts.NegativeBinomial,
    "gamma": continuous.Gamma,
    "inverse_gaussian": continuous.InverseGaussian,
    "beta": continuous.Beta,
    "ordinal": categorical.Ordinal,
    "multinomial": categorical.Multinomial,
}


_ELSEWHERE = {
    "normal": "gaussian",
    "bernoulli": "binomial",
    "logistic": "binomial",
    "nbinom2": "negbin",
    "negative_binomial": "negbin",
    "cumulative": "ordinal",
    "categorical": "multinomial",
}
"""Other programs' names, which the nearest spelling would take for another family."""


def get_family(name: str, link: str | None = None, zero_inflated: bool = False) -> Family:
    """The family ``name`` with a link, by default its usual one."""
    if meant := _ELSEWHERE.get(str(name).casefold()):
        raise ModelError(f"family={name!r} is not known. Did you mean {meant!r}?")
    check_choice("family", name, FAMILIES)
    kind = FAMILIES[name]
    if link is not None:
        check_choice("link", link, LINKS)
        if link not in kind.links:
            raise ModelError(
                f"link={link!r} does not suit family={name!r}, "
                f"which takes {listing(map(repr, kind.links))}."
            )
    family = kind(LINKS[link or kind.links[0]])
    if not zero_inflated:
        return family
    if not _counts(kind):
        known = listing(repr(key) for key, other in FAMILIES.items() if _counts(other))
        raise ModelError(
            f"zero_inflation= needs a family for counts, not family={name!r}. Those are {known}."
        )
    return ZeroInflated(family.link, family)


def _counts(kind: type[Family]) -> bool:
    return kind.support in ("count", "binomial")
