"""``lx.compare``."""

from collections.abc import Mapping, Sequence
from typing import Any

from longmix.api.fitting import fit
from longmix.errors import (
    ConvergenceError,
    IdentifiabilityError,
    ModelError,
    check_choice,
    checked_choice,
    listing,
)
from longmix.inference.bootstrap import check_replicates
from longmix.inference.ratios import TESTS
from longmix.parallel import check_jobs
from longmix.results.base import Result
from longmix.results.fits.comparison import Lineup, compare_gee, ranked
from longmix.results.fits.fit import Fit
from longmix.results.fits.gee import GeeFit
from longmix.results.labels import labels_of
from longmix.simulation import generator
from longmix.tables import Table, noted


def compare(
    *models: Any,
    test: str | None = None,
    rank: str | None = None,
    n: int = 1000,
    seed: Any = 0,
    n_jobs: int | None = None,
    **options: Any,
) -> Table:
    """A row a model, each tested against the one above where that is nested in it.

    ``compare(formula, data, residual=[...])`` fits each covariance structure and ranks them.

    Parameters
    ----------
    models
        Fits, GEE fits or posteriors of the same responses; or a list, or a dict by label, of them.
    test
        ``"chisq"``, ``"kenward-roger"``, ``"f"``, ``"bartlett"`` or ``"bootstrap"``. By default
        each pair gets one that holds its level in small samples, and the table names it.
    rank
        A criterion to sort by, in the place of tests: ``"aic"`` or ``"bic"``; ``"qic"`` or
        ``"cic"`` for GEE; ``"waic"``, ``"dic"`` or ``"loo"`` for posteriors.
    n, seed, n_jobs
        The number of replicates, the seed and the workers of a test that simulates.
    options
        ``lx.fit``'s, to go with a formula and data.
    """
    if test is not None:
        test = checked_choice("test", test, TESTS)
    check_replicates(n)
    check_jobs(n_jobs)
    rng = generator(seed)
    if models and isinstance(models[0], str):
        _refuse_test(test, "a ranking of structures")
        return _structures(models, rank or "aic", options)
    if options:
        raise ModelError(
            f"lx.compare takes {listing(f'{name}=' for name in options)} only with a formula and "
            'data, as in lx.compare("y ~ time", data, residual=[...]).'
        )
    results, labels = _labelled(models)
    if isinstance(results[0], Fit) and rank is None:
        return Lineup(results, labels).tested(test, n, rng, n_jobs)
    _refuse_test(
        test, "rank=" if isinstance(results[0], Fit) else "models without a likelihood ratio"
    )
    return _criteria(results, labels, rank)


def _criteria(results: list[Any], labels: list[str], rank: str | None) -> Table:
    if isinstance(results[0], Fit):
        table, choices = Lineup(results, labels).criteria(), ["aic", "bic"]
    elif isinstance(results[0], GeeFit):
        table, choices = compare_gee(results, labels), ["qic", "cic"]
    else:
        from longmix.results.posteriors.comparison import compare_posteriors

        table, choices = compare_posteriors(results, labels), ["waic", "dic", "loo"]
    if rank is None:
        return table
    rank = checked_choice("rank", rank, choices)
    return ranked(table, rank)


def _structures(arguments: Sequence[Any], rank: str, options: dict[str, Any]) -> Table:
    """Structures that cannot be fitted come last, with empty rows and their reasons."""
    structures = options.pop("residual", None)
    if len(arguments) != 2 or not isinstance(structures, list | tuple) or len(structures) < 2:
        raise ModelError(
            "With a formula, lx.compare takes the data and a list of structures to rank: "
            'lx.compare("y ~ visit", data, residual=["cs(visit | id)", "us(visit | id)"]).'
        )
    for name in options:
        check_choice("option", name, fit.__kwdefaults__ or ())
    fits, reasons = {}, {}
    for structure in structures:
        label = "independent" if structure is None else str(structure)
        try:
            fits[label] = fit(*arguments, residual=structure, **options)
        except (ConvergenceError, IdentifiabilityError) as error:
            reasons[label] = f"{label} could not be fitted. {error}"
    if not fits:
        raise ModelError(" ".join(reasons.values()))
    table = _criteria(list(fits.values()), list(fits), rank)
    return noted(table.reindex([*table.index, *reasons]), *table.notes, *reasons.values())


def _labelled(models: Sequence[Any]) -> tuple[list[Any], list[str]]:
    given = (
        models[0] if len(models) == 1 and isinstance(models[0], Mapping | list | tuple) else models
    )
    results = list(given.values() if isinstance(given, Mapping) else given)
    if len(results) < 2 or not all(isinstance(result, Result) for result in results):
        raise ModelError("lx.compare takes two or more results of lx.fit, lx.gee or lx.bayes.")
    if len({(isinstance(x, Fit), isinstance(x, GeeFit)) for x in results}) > 1:
        raise ModelError(
            "Results of lx.fit, lx.gee and lx.bayes have no criterion in common. Fit all the "
            "models with one of them."
        )
    return results, list(map(str, given)) if isinstance(given, Mapping) else labels_of(results)


def _refuse_test(test: str | None, cause: str) -> None:
    if test is not None:
        raise ModelError(
            f"test={test!r} is for nested results of lx.fit, and does not go with {cause}. Leave "
            "it out."
        )
