"""Each command gives what the library gives."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import longmix as lx

SLOPES = '"Reaction ~ Days + (Days | Subject)"'
INTERCEPTS = '"Reaction ~ Days + (1 | Subject)"'
SLEEP = lx.datasets.load("sleepstudy")


def test_fit_prints_the_summary_or_json(run):
    expected = lx.fit(SLOPES.strip('"'), SLEEP)
    assert run(f"fit sleepstudy {SLOPES}").out == f"{expected.summary()}\n"
    found = run(f"fit sleepstudy {SLOPES} --json").json
    assert (found["loglik"], found["nobs"]) == (pytest.approx(-871.814136), 180)
    assert found["coef"]["Days"] == pytest.approx(10.467286)
    assert found["se"]["Days"] == pytest.approx(1.545789, rel=1e-4)


def test_se_is_model_based_where_the_table_adjusts_it(run):
    formula, residual = "Reaction ~ Days", "toeph(Days | Subject)"
    fit = lx.fit(formula, SLEEP, residual=residual)
    assert not np.allclose(fit.se, fit.coef_table()["se"])
    found = run(f'fit sleepstudy "{formula}" --residual "{residual}" --json').json
    assert found["se"] == pytest.approx(fit.se.to_dict())


def test_model_options_reach_the_fit(run):
    line = f'fit sleepstudy {INTERCEPTS} --method ml --hold "sd(Subject)=30" --dispersion "~ Days"'
    options = {"method": "ml", "hold": {"sd(Subject)": 30}, "dispersion": "~ Days"}
    expected = lx.fit(INTERCEPTS.strip('"'), SLEEP, **options)
    assert run(f"{line} --json").json["loglik"] == expected.loglik


def test_other_families(run):
    model = '"proportion ~ period + (1 | herd)" --family binomial --weights size --link probit'
    options = {"family": "binomial", "weights": "size", "link": "probit", "quadrature": 3}
    expected = lx.fit("proportion ~ period + (1 | herd)", lx.datasets.load("cbpp"), **options)
    assert run(f"fit cbpp {model} --quadrature 3 --json").json["loglik"] == expected.loglik
    event = run('fit orthodont "Sex ~ 1" --family binomial --event Male --json').json
    assert event["coef"]["Intercept"] == pytest.approx(np.log(16 / 11))


def test_residual_structures_are_tried_in_order(run):
    ran = run(
        f'fit sleepstudy {INTERCEPTS} --residual "cs(1 | Subject)" --residual "ar1(Days | Subject)"'
    )
    assert "cs(1 | Subject) was tried and refused" in ran.out and "rho(Days)" in ran.out


def test_tests_means_and_their_tables(run):
    found = run(
        'fit orthodont "distance ~ age * Sex + (1 | Subject)" --vcov cr2 --anova-type 3 --test '
        '"age = 1" --emmeans "Sex | age" --at age=8,14 --control Female --adjust none --json '
        "--table coefficients.csv --table contrasts=contrasts.xlsx"
    ).json
    fit = lx.fit("distance ~ age * Sex + (1 | Subject)", lx.datasets.load("orthodont"))
    means = fit.emmeans("Sex | age", at={"age": [8, 14]}, vcov="cr2")
    contrasts = means.contrast("control", control="Female", adjust="none")
    assert found["se"] == fit.coef_table(vcov="cr2")["se"].to_dict()
    assert found["anova"]["Sex"]["p"] == fit.anova(type=3, vcov="cr2").loc["Sex", "p"]
    assert found["test"]["age = 1"]["p"] == fit.test("age = 1", vcov="cr2")["p"].iloc[0]
    assert [(row["Sex"], row["age"]) for row in found["emmeans"]] == means.table.index.tolist()
    np.testing.assert_allclose(lx.read("contrasts.xlsx")["se"], contrasts["se"])
    assert lx.read("coefficients.csv").set_index("term")["se"].to_dict() == found["se"]


def test_order_sets_the_reference(run):
    found = run('fit orthodont "distance ~ Sex" --order Sex=Female,Male --json').json
    assert list(found["coef"]) == ["Intercept", "Sex[T.Male]"]


def test_gee(run):
    found = run('gee sleepstudy "Reaction ~ Days" --working "cs(1 | Subject)" --json').json
    expected = lx.gee("Reaction ~ Days", SLEEP, working="cs(1 | Subject)")
    assert found["se"] == pytest.approx(expected.se.to_dict())


def test_bayes(run):
    ran = run(f"bayes sleepstudy {INTERCEPTS} --priors 'random=HalfNormal(5)' --table hyper=h.csv")
    priors = lx.Priors(random=lx.priors.HalfNormal(5))
    expected = lx.bayes(INTERCEPTS.strip('"'), SLEEP, priors=priors)
    assert ran.out == f"{expected.summary()}\n"
    assert lx.read("h.csv")["mean"].tolist() == expected.hyper["mean"].tolist()


def test_from_a_wide_sheet_to_a_fit_by_following_the_messages(run):
    assert run("reshape sleepstudy 'my wide.xlsx' --unit Subject --index Days").code == 0
    refused = run(f"fit 'my wide.xlsx' {SLOPES} --sheet 1")
    assert refused.code == 2
    reshaped = run(refused.err.splitlines()[-1].replace("longmix", "", 1))
    assert "Next: longmix explore long.csv --response Reaction --index Days" in reshaped.err
    assert run(f"fit long.csv {SLOPES} --json").json["loglik"] == pytest.approx(-871.814136)


def test_reshape_writes_to_standard_output(run):
    Path("w.csv").write_text("id;bp_pre;bp_post\n007;1,5;2\n")
    ran = run("reshape w.csv --unit id --index when --values bp")
    assert ran.out == "id,when,bp\n007,pre,1.5\n007,post,2.0\n"
    assert (
        "--order when=pre,post" in run("reshape w.csv l.csv --unit id --index when --values bp").err
    )


def test_only_the_columns_in_use_can_stop_a_fit(run):
    SLEEP.assign(seen="01/02/2024", lab=["<0.5", *range(179)]).to_csv("d.csv", index=False)
    ran = run(f"fit d.csv {SLOPES}")
    assert (ran.code, ran.err) == (0, "")
    assert "--dayfirst or --monthfirst" in run('fit d.csv "Reaction ~ seen"').err
    assert run('fit d.csv "Reaction ~ lab"').err.count("<0.5") == 1
    assert run('fit d.csv "Reaction ~ lab" --na "<0.5" --json').json["nobs"] == 179


def test_units_stay_as_typed_whatever_their_column_is_called(run):
    labels = np.repeat([f"1.{number}" for number in range(1, 19)], 10)
    pd.DataFrame({"y": SLEEP["Reaction"], "plot": labels}).to_csv("d.csv", index=False)
    assert "18 levels of plot" in run('fit d.csv "y ~ (1 | plot)"').out


def test_datasets(run):
    assert all(name in run("datasets").out for name in lx.datasets.names())
    assert "GPL" in run("datasets sleepstudy").out
    run("datasets cbpp cbpp.tsv")
    assert lx.read("cbpp.tsv").shape == (56, 5)


def test_compare_tests_or_ranks(run):
    models = run(f"compare sleepstudy {INTERCEPTS} {SLOPES} --json").json["models"]
    assert (models[0]["p"], models[1]["df"], models[1]["test"]) == (None, 2, "chisq")
    assert models[1]["statistic"] == pytest.approx(42.837, abs=1e-3)
    best = run(f"compare sleepstudy {INTERCEPTS} {SLOPES} --rank bic --json").json["models"][0]
    assert (best["formula"], best["bic_diff"]) == (SLOPES.strip('"'), 0)


def test_confint_adds_the_intervals(run):
    limits = lx.fit(INTERCEPTS.strip('"'), SLEEP).confint("profile")
    shown = run(f"fit sleepstudy {INTERCEPTS} --confint profile").out
    assert all(line in shown for line in str(limits).splitlines()[:5])


def test_reports(run):
    columns = "--response Reaction --index Days --unit Subject"
    assert run(f"explore sleepstudy {columns} --report look.html --without-rows").code == 0
    assert "No single response" in Path("look.html").read_text(encoding="utf-8")
    assert run('fit sleepstudy "Reaction ~ 1" --vcov cr2 --report fit.html').code == 0
    assert "We used sandwich standard errors" in Path("fit.html").read_text(encoding="utf-8")
    refused = run(f"fit sleepstudy {SLOPES} --report fit.pdf")
    assert (refused.code, "must end in .html" in refused.err) == (2, True)


def test_a_name_with_spaces_gets_advice_on_the_shell(run):
    assert "single quotes" in run('fit sleepstudy "Reaction ~ study day"').err


def test_responses_are_fitted_each_in_turn(run, tmp_path):
    data = SLEEP.assign(gene1=SLEEP.Reaction, gene2=np.log(SLEEP.Reaction), gene3=1.0)
    data.to_csv(path := tmp_path / "genes.csv", index=False)
    line = f'fit "{path.as_posix()}" "~ Days + (Days | Subject)" --responses "gene*"'
    found = run(f"{line} --json").json
    assert found["loglik"]["gene1"] == pytest.approx(-871.814136)
    assert found["converged"] == {"gene1": True, "gene2": True, "gene3": False}
    assert "gene3 is constant" in run(line).out
    run(f'{line} --table "{(tmp_path / "out.csv").as_posix()}"')
    assert pd.read_csv(tmp_path / "out.csv").response.tolist()[::2] == ["gene1", "gene2", "gene3"]


@pytest.mark.parametrize("flag", ["", "--without-rows"])
def test_save_writes_a_file_for_load(run, flag):
    printed = run(f"fit sleepstudy {SLOPES} --save sleep.longmix {flag}").out
    loaded = lx.load("sleep.longmix")
    assert printed == f"{loaded.summary()}\n"
    if flag:
        with pytest.raises(lx.ModelError):
            loaded.residuals()
    else:
        assert len(loaded.residuals()) == 180


def test_slopes_margins_and_tests_at_the_mean(run):
    formula = "distance ~ age * Sex + (1 | Subject)"
    fit, start = lx.fit(formula, lx.datasets.load("orthodont")), f'fit orthodont "{formula}"'
    found = run(
        f"{start} --emmeans Sex --trend age --contrast control --null -0.5 --alternative greater "
        "--anova-type 3 --anova-at mean --json"
    ).json
    slopes = fit.emmeans("Sex", trend="age").contrast("control", null=-0.5, alternative="greater")
    assert found["contrasts"]["Female - Male"]["p"] == pytest.approx(slopes["p"].iloc[0])
    assert found["anova"]["Sex"]["p"] == pytest.approx(fit.anova(3, at="mean").loc["Sex", "p"])
    assert "--at age=8,14. For its slope, pass --trend" in run(f"{start} --emmeans age").err
    assert "--anova-at mean" in " ".join(run(f"{start} --anova-type 3").out.split())


def test_a_file_may_name_its_columns_in_another_case(run):
    sleep = lx.datasets.load("sleepstudy").assign(pi=2)
    sleep.rename(columns=str.upper).to_csv("d.csv", index=False)
    formula = '"Reaction ~ I(pi * Days) + (1 | Subject)" --json'
    ran = run(f"fit d.csv {formula}")
    assert ran.json["coef"] == pytest.approx(run(f"fit sleepstudy {formula}").json["coef"])
    assert ran.err == "Read REACTION as Reaction, DAYS as Days and SUBJECT as Subject.\n"
    assert "Reaction.9" in run("reshape d.csv --unit Subject --index Days --values Reaction").out


def test_a_name_in_two_cases_is_not_guessed(run):
    Path("d.csv").write_text("y,TIME,Time\n1,2,3\n2,4,1\n4,5,5\n")
    assert "no column 'time'" in run('fit d.csv "y ~ time"').err


def test_reshape_keeps_a_covariate_named_like_the_index_and_warns_of_a_stray(run):
    Path("d.csv").write_text("id,Time,y0,y1\n1,30,1.5,<0.5\n2,45,2.5,3.5\n")
    ran = run("reshape d.csv --unit id --index time")
    assert ran.out.splitlines()[:2] == ["id,Time,time,y", "1,30,0,1.5"]
    assert "'y1' was read as text, because of '<0.5'" in ran.err


def test_confint_auto_is_the_librarys_default(run):
    formula = "Reaction ~ Days + (1 | Subject)"
    found = run(f'fit sleepstudy "{formula}" --confint auto --json').json["intervals"]
    expected = lx.fit(formula, lx.datasets.load("sleepstudy")).confint()
    assert found["Days"]["lower"] == pytest.approx(expected.loc["Days", "lower"])


@pytest.mark.parametrize("term", ["lag(y, t | animal)", "within(x | animal)", "gap(x | animal)"])
def test_the_unit_of_a_history_is_a_label(run, term):
    animals = ["1.1", "1.10", "99", *map(str, range(15))]
    table = pd.DataFrame(
        {"animal": np.repeat(animals, 10), "t": SLEEP.Days, "x": SLEEP.Days**2, "y": SLEEP.Reaction}
    )
    table.to_csv("data.csv", index=False)
    formula = f"y ~ {term} + (1 | animal)"
    found = run(f'fit data.csv "{formula}" --na 99 --json').json
    assert found["loglik"] == pytest.approx(lx.fit(formula, table).loglik)


def test_a_repeated_option_loses_nothing(run):
    fit = f"fit sleepstudy {INTERCEPTS}"
    twice = run(f"{fit} --emmeans Days --at Days=0 --at Days=9")
    assert twice.code == 0 and twice.out == run(f"{fit} --emmeans Days --at Days=0,9").out
    for option in ('--hold "sd(Subject)=30"', "--order Days=0,1"):
        assert "twice" in run(f"{fit} {option} {option}").err


def test_reshape_names_what_may_be_an_occasion(run):
    Path("d.csv").write_text("id,age,SBP baseline,SBP week 2,SBP week 4\n1,50,9,8,7\n2,60,6,5,4\n")
    said = run("reshape d.csv --unit id --index week").err
    assert "on each row: SBP baseline. To make one an occasion, rename it like 'SBP week 2'" in said


def test_means_of_a_column_by_its_whole_name(run):
    arms = {"Treatment group": SLEEP.index // 90 == 0, "Study half": SLEEP["Days"] > 4}
    SLEEP.assign(**arms).to_csv("d.csv", index=False)
    fit = "fit d.csv 'Reaction ~ `Treatment group` + `Study half` + (1 | Subject)' --json --emmeans"
    assert run(f"{fit} 'Treatment group'").json == run(f"{fit} '`Treatment group`'").json
    quoted = run(f"{fit} '`Treatment group` | `Study half`'").json
    assert run(f"{fit} 'Treatment group | Study half'").json == quoted


@pytest.mark.parametrize("name", ["d.csv", "d.parquet"])
def test_reading_options_forgive_case_as_formulas_do(run, name):
    lx.io.write_table(SLEEP.assign(Days=SLEEP["Days"].map("{:02}".format)), name)
    found = run(f"fit {name} 'reaction ~ days + (1 | subject)' --numeric days --json").json
    assert found["loglik"] == pytest.approx(-893.232543)


def test_a_title_taken_for_the_header_points_to_skip(run):
    Path("d.csv").write_text(f"Sleep study, Walter Reed, 2003\n{SLEEP.to_csv(index=False)}")
    assert "add --skip 1" in run(f"fit d.csv {INTERCEPTS}").err
    assert run(f"fit d.csv {INTERCEPTS} --skip 1 --json").json["nobs"] == 180


def test_a_unit_typed_only_on_its_first_row(run):
    SLEEP.assign(Subject=SLEEP["Subject"].where(SLEEP["Days"] == 0)).to_csv("d.csv", index=False)
    assert "left only 18 of the 180 rows" in run("fit d.csv 'Reaction ~ 1 + (1 | Subject)'").err
