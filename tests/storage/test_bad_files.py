"""A file that cannot be loaded gets one clear error, and a failed write harms nothing."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from saved_results import study

import longmix as lx
from longmix.storage import archive

FIT = lx.fit("y ~ arm + time + (1 | id)", study())


@pytest.fixture
def path(tmp_path):
    FIT.save(tmp_path / "result.longmix")
    return tmp_path / "result.longmix"


def members_of(path):
    with zipfile.ZipFile(path) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def repack(path, members, **label):
    """The members in a sound zip, with these changes to its label."""
    changed = json.dumps(json.loads(members["longmix.json"]) | label)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as opened:
        for name, content in (members | {"longmix.json": changed}).items():
            opened.writestr(name, content)


def refused(path, words):
    with pytest.raises(lx.DataError, match=words):
        lx.load(path)


def test_what_is_no_saved_result(path):
    with zipfile.ZipFile(workbook := io.BytesIO(), "w") as opened:
        opened.writestr("xl/workbook.xml", "<workbook/>")
    for content in (b"y,x\n1,2\n", pickle.dumps(FIT.coef), workbook.getvalue()):
        path.write_bytes(content)
        refused(path, "result.longmix is not a result that longmix saved.*lx.read")
    path.write_bytes(b"")
    refused(path, "is empty")
    refused(path.with_name("absent"), "Cannot read .*absent: No such file")
    refused(path.parent, "folder")
    refused("a\0b", "Cannot read")
    refused(FIT, "takes a file's name")


def test_a_file_cut_short(path):
    whole = path.read_bytes()
    for size in [1, 3, 4, *range(30, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:size])
        refused(path, "is damaged")


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    whole, rng, refusals = path.read_bytes(), np.random.default_rng(0), 0
    for place in rng.integers(len(whole), size=150):
        changed = bytearray(whole)
        changed[place] ^= int(rng.integers(1, 256))
        path.write_bytes(changed)
        try:
            assert lx.load(path).fitted.equals(FIT.fitted)
        except lx.DataError:
            refusals += 1
    assert refusals > 100


def test_members_that_were_edited_or_lost(path):
    members = members_of(path)
    repack(path, members)
    assert lx.load(path).loglik == FIT.loglik
    repack(path, members | {"result.json": members["result.json"].replace(b"reml", b"ml")})
    refused(path, "is damaged")
    for lost in list(members)[1:]:
        repack(path, {name: content for name, content in members.items() if name != lost})
        refused(path, "is damaged")


def test_a_newer_file(path):
    members = members_of(path)
    repack(path, members | {"result.json": b"laid out otherwise"}, version=archive.VERSION + 1)
    refused(path, "newer longmix.*Upgrade")
    for version in ("1", 0, None, True):
        repack(path, members, version=version)
        refused(path, "is damaged")


def test_a_file_that_unpacks_too_far(path, monkeypatch):
    monkeypatch.setattr(archive, "MOST_UNPACKED", 2**20)
    repack(path, members_of(path) | {"zeros": bytes(2**21)})
    refused(path, "would unpack to over 1 MB")


def test_a_result_past_that_limit_is_not_packed_and_so_opens(path, monkeypatch):
    monkeypatch.setattr(archive, "MOST_UNPACKED", 100)
    FIT.save(path)
    assert lx.load(path).loglik == FIT.loglik


def test_an_array_of_objects_is_never_unpickled(path):
    members = members_of(path)
    np.save(buffer := io.BytesIO(), FIT._estimate.vcov.astype(object))
    members["arrays/estimate/vcov.npy"] = buffer.getvalue()
    others = {name: content for name, content in members.items() if name != "longmix.json"}
    repack(path, members, sha256=archive.digest(others))
    refused(path, "is damaged")


@pytest.mark.parametrize(
    ("part", "name", "value", "words"),
    [
        ("estimate", "loglik", FIT.loglik + 0.01, "does not reproduce its log-likelihood"),
        ("model", "formula", "y ~ arm + (1 | id)", "the names of its coefficients"),
        ("model", "formula", "y ~ arm + time + (0 + time | id)", "the names of its parameters"),
        ("parameters", "beta", [1.0, 2.0, 3.0], "does not reproduce its coefficients"),
        ("parameters", "values", [0.1, 0.2], "does not reproduce its variance parameters"),
        ("parameters", "values", "text", "is whole, but"),
        ("rows", "columns", None, "is whole, but"),
    ],
)
def test_a_record_that_the_model_does_not_bear_out(path, part, name, value, words):
    record = archive.read(path)
    record[part][name] = value
    archive.write(path, record)
    refused(path, words)


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(zipfile.ZipFile, "writestr", full)
    with pytest.raises(lx.DataError, match="No space left"):
        FIT.save(path, rows=False)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_bad_arguments(path):
    with pytest.raises(lx.ModelError, match="True or False"):
        FIT.save(path, rows="no")
    with pytest.raises(lx.DataError, match="does not exist"):
        FIT.save(path.parent / "absent" / "result.longmix")
