"""Bad input, streams, signals and start-up."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import longmix as lx
from longmix.cli.values import priors_of
from longmix.families import FAMILIES, LINKS

FIT = 'fit sleepstudy "Reaction ~ Days + (1 | Subject)"'


def process(line, **options):
    return subprocess.run([sys.executable, *shlex.split(line)], stderr=subprocess.PIPE, **options)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('fit sleepstuddy "y ~ x"', "Did you mean 'sleepstudy'"),
        ('fit no.csv "y ~ x"', "no file no.csv"),
        ('fit sleepstudy "Reaction ~ Dys"', "Did you mean 'Days'"),
        ('fit sleepstudy "Reaction ~ (Days"', "never closed"),
        ('fit sleepstudy "~ Days"', "--responses"),
        ('fit sleepstudy "~ Days" --responses "gene*"', "No column matches"),
        ('fit sleepstudy "~ Days" --responses "R*" --anova', "--anova does not apply"),
        ('fit cbpp "cbind(incidence, size) ~ 1"', '--family "binomial"'),
        (f"{FIT} --family poison", "Did you mean 'poisson'"),
        (f"{FIT} --hold 30", "--hold takes"),
        (f"{FIT} --order Days", "--order takes"),
        (f"{FIT} --contrast pairwise", "Add --emmeans"),
        (f"{FIT} --emmeans Days --scale ratio", "Add --contrast"),
        (f"{FIT} --jobs 2", "--responses"),
        (f"{FIT} --confint yes", "--confint='yes' is not known"),
        (f"{FIT} --confint profile --jobs 0", "--jobs 0 must be"),
        (f"{FIT} --json out.json", "Nothing takes 'out.json'"),
        ("fit sleepstudy Reaction ~ Days", "Put quotes around a formula"),
        ('fit "Reaction ~ Days" sleepstudy', "DATA comes first"),
        (f"{FIT} --sheet 2", "is for files"),
        (f"{FIT} --without-rows", "Add --save"),
        (f"{FIT} --table anova=a.csv", "coefficients and parameters"),
        ('compare sleepstudy "Reaction ~ 1"', "only one model"),
        ('bayes sleepstudy "Reaction ~ 1" --priors "fixd=Flat()"', "Did you mean 'fixed'"),
        ('bayes sleepstudy "Reaction ~ 1" --priors "fixed=print(1)"', "not known"),
        ('bayes sleepstudy "Reaction ~ 1" --priors "fixed=Normal(0, sd=os)"', "cannot read"),
        ("reshape sleepstudy --unit Subject --index Days --to tall", "'long' and 'wide'"),
        ("reshape sleepstudy w.md --unit Subject --index Days", "rounded"),
    ],
)
def test_bad_input_exits_2_with_one_message(run, line, message):
    ran = run(line)
    assert (ran.code, ran.out, ran.err.count("error: ")) == (2, "", 1)
    assert message in ran.err


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ("--report no/r.html", "does not exist"),
        ("--save ./d.csv", "the data being read"),
        ("--table d.csv", "the data being read"),
        ("--report a.html --save a.html", "two outputs"),
        ("--table t.doc", "which format"),
    ],
)
def test_outputs_are_checked_before_any_work(run, outputs, message):
    Path("d.csv").write_text("")
    assert message in run(f'fit d.csv "y ~ x" {outputs}').err
    assert os.listdir() == ["d.csv"]


def test_priors_are_read_and_not_run():
    texts = ["inla", "random=HalfNormal(50)", "fixed[a[T.b]] = Normal(-1, sd=5)", "fixed[x]=Flat"]
    fixed = {"a[T.b]": lx.priors.Normal(-1, sd=5), "x": lx.priors.Flat()}
    assert priors_of(texts) == lx.Priors(random=lx.priors.HalfNormal(50), fixed=fixed, base="inla")
    assert (priors_of(["inla"]), priors_of(None)) == ("inla", None)


def test_a_warning_is_one_line_beside_valid_json(run):
    ran = run('fit sleepstudy "Reaction ~ (Days | Subject)" --json')
    assert ran.json["nobs"] == 180
    assert ran.err.startswith("warning: ") and ran.err.count("\n") == 1


def test_text_from_a_file_is_never_markup_or_an_escape(run):
    label = "[bold]\x1b[31mred[/]"
    Path("d.csv").write_text(f"y,g,{label}1\n1,A,1\n2,{label},1\n4,A,1\n3,{label},1\n")
    for line in [
        'fit d.csv "y ~ g"',
        'fit d.csv "y ~ g" --order g=A',
        "reshape d.csv --unit y --index t",
    ]:
        ran = run(line)
        assert "\x1b" not in ran.out + ran.err
    assert r"[bold]\x1b[31mred[/]" in run('fit d.csv "y ~ g"').out


def test_ctrl_c_is_quiet(run, monkeypatch):
    def interrupt(name):
        raise KeyboardInterrupt

    monkeypatch.setattr(lx.datasets, "load", interrupt)
    ran = run(FIT)
    assert (ran.code, ran.out, ran.err.strip()) == (130, "", "")


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    ran = process("-m longmix datasets", stdout=writer)
    os.close(writer)
    assert ran.stderr == b""


def test_standard_input_in_an_ascii_locale():
    text = "y;g\n1,5;ä\n2;é\n4;ä\n3;é\n".encode("cp1252")
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    ran = process('-m longmix fit - "y ~ g"', input=text, stdout=subprocess.PIPE, env=env)
    assert (ran.returncode, ran.stderr) == (0, b"")
    assert rb"g[T.\xe9]" in ran.stdout


def test_help_imports_nothing_heavy():
    ran = process("-X importtime -m longmix fit --help", stdout=subprocess.PIPE, text=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "pandas", "scipy"}


@pytest.mark.parametrize(
    "command", ["", "fit", "bayes", "gee", "compare", "explore", "reshape", "datasets"]
)
def test_every_command_has_an_example(run, command):
    ran = run(f"{command} --help")
    assert ran.code == 0 and f"  longmix {command}" in ran.out


def test_help_lists_every_family_and_link(run):
    # The lists are written out, since the registries would import NumPy.
    words = set(re.findall(r"\w+", run("fit --help").out))
    assert {*FAMILIES, *LINKS} <= words
