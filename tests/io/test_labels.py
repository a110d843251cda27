"""The order of text labels."""

import random

import pytest

from longmix.io.labels import embedded_numbers, text_order


@pytest.mark.parametrize(
    "ordered",
    [
        ["control", "treated"],
        ["Day -14", "Day -2", "Day 0", "Day 1.5", "Day 10"],
        ["site2-9", "site2-10", "site10-1", "site10-02"],
        ["a2", "a10", "b", "c1.25 mg", "c1.5 mg", "d1x2", "d1x10"],
        ["P01", "P1", "P2", "P10"],
        ["a\0b2", "a\0b10", "c\n2", "c\n10"],
    ],
)
def test_numbers_in_labels_sort_as_numbers(ordered):
    labels = random.Random(0).sample(ordered, len(ordered))
    assert [labels[at] for at in text_order(labels)] == ordered


def test_embedded_numbers_need_one_pattern():
    assert embedded_numbers(["V 10 am", "V 2 am", "V -1 am"]).tolist() == [10, 2, -1]
    for labels in (["2 mg", "10"], ["10", "2 mg"], ["a1", "b2"], ["1\0002", "3"]):
        assert embedded_numbers(labels) is None
