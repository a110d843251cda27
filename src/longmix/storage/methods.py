"""Covariances and rules for df, so that a file without rows still gives tests."""

from longmix.arrays import Array
from longmix.errors import ModelError
from longmix.inference.bell_mccaffrey import BellMcCaffrey, Moments
from longmix.inference.counting import Counted
from longmix.inference.kenward_roger import KenwardRoger
from longmix.inference.methods import DF_METHODS, KENWARD_ROGER, SANDWICHES, usual_vcov, wald_for
from longmix.inference.satterthwaite import Pooled, Satterthwaite
from longmix.inference.wald import Constant, Rule, Wald
from longmix.likelihood.estimate import Estimate
from longmix.parallel import LocalChunks
from longmix.storage.archive import Record

MOST_SANDWICHED = 80
"""Coefficients for Bell and McCaffrey's df, whose record grows as their fourth power."""

# All methods are kept up to these rows times parameters, and sandwiches to these coefficients.
_CHEAP, _FEW = 100_000, 16


def method_records(estimate: Estimate, default: Wald) -> list[Record]:
    """The default method first, then the others that are cheap. Refusals are kept too."""
    usual = usual_vcov(estimate)
    records = [{"df": None, "vcov": usual, **_wald_record(default)}]
    for df, vcov in _others(estimate, usual):
        try:
            found = _wald_record(wald_for(estimate, df, vcov))
        except ModelError as error:
            found = {"refusal": str(error)}
        records.append({"df": df, "vcov": vcov, **found})
    return records


def restored_wald(estimate: Estimate, record: Record) -> Wald:
    if "refusal" in record:
        raise ModelError(record["refusal"])
    note: str = record["description"]
    sentence = record.get("methods_sentence", note)
    return Wald(estimate, record["covariance"], _rule(record["rule"]), note, sentence)


def _others(estimate: Estimate, usual: str) -> list[tuple[str | None, str]]:
    P, coding = len(estimate.beta), estimate.model.coding
    cheap = estimate.design.nobs * (P + len(estimate.theta)) <= _CHEAP
    if cheap and P <= _FEW and coding.factors:
        pairs = [(df, vcov) for vcov in ("model", *SANDWICHES) for df in (None, *DF_METHODS)]
    elif usual == "model":
        costly = () if cheap else KENWARD_ROGER
        pairs = [(df, usual) for df in DF_METHODS if df not in costly]
    else:
        pairs = [("asymptotic", vcov) for vcov in ("model", *SANDWICHES)] + [(None, "model")]
    return [pair for pair in pairs if pair != (None, usual)]


def _wald_record(wald: Wald) -> Record:
    rule = _rule_record(wald.rule)
    texts = {"description": wald.description, "methods_sentence": wald.methods_sentence}
    return {"covariance": wald.covariance, "rule": rule, **texts}


def _rule_record(rule: Rule) -> Record:
    match rule:
        case Constant():
            return {"type": "constant", "df": rule.df}
        case Counted():
            counts = {"df": rule.dfs, "parameter_df": rule.others}
            return {"type": "counted", "directions": rule.directions, **counts}
        case Pooled():
            return {"type": "pooled", "rule": _rule_record(rule.rule), "C": rule.covariance}
        case Satterthwaite():
            name = "kenward-roger" if isinstance(rule, KenwardRoger) else "satterthwaite"
            return {"type": name, "C": rule.C, "slopes": rule.slopes, "W": rule.W}
    assert isinstance(rule, BellMcCaffrey)
    return {
        "type": "bell-mccaffrey",
        "places": rule.lead,
        "root": rule.root,
        "most_df": rule.most,
        "expectation": rule.expectation,
        "products": _product_roots(rule),
    }


def _rule(x: Record) -> Rule:
    match x["type"]:
        case "constant":
            return Constant(x["df"])
        case "counted":
            return Counted(x["directions"], x["df"], x["parameter_df"])
        case "pooled":
            return Pooled(_rule(x["rule"]), x["C"])
        case "satterthwaite":
            return Satterthwaite(x["C"], x["slopes"], x["W"])
        case "kenward-roger":
            return KenwardRoger(x["C"], x["slopes"], x["W"])
    units = LocalChunks(([Moments.made_up(x["products"], len(x["root"]))],))
    return BellMcCaffrey(units, x["places"], x["root"], x["most_df"], x["expectation"])


def _product_roots(rule: BellMcCaffrey) -> list[Array]:
    if len(rule.root) > MOST_SANDWICHED:
        raise ModelError(
            f"The default df of {len(rule.root):,} coefficients cannot be saved without the rows: "
            f"the limit is {MOST_SANDWICHED}. Keep the rows, or save coef_table() as a table."
        )
    return rule.product_roots
