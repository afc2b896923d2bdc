import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pcdet import load_config
from pcdet.config.yaml_text import MAX_CHARACTERS, format_yaml, parse_yaml

CLEAN = "base: [kitti/second]\ntrain:\n  epochs: 3\n  learning_rate: 0.001\n"


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 0.001), ("-.5", -0.5), ("010", 10), ("No", "No"), ("1:30", "1:30"), ("2011-09-26", "2011-09-26")],
)
def test_scalars_mean_what_they_seem_to(text, value):
    parsed, _ = parse_yaml(text, "test")
    assert (parsed, type(parsed)) == (value, type(value))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        "# Title\n---\n\n" + CLEAN.rstrip(),
        CLEAN.replace(": ", ":\t").replace("\n", "\t\n"),
        CLEAN.replace("  ", "\t") + "  # A remark may be indented either way.",
        CLEAN.upper(),
        CLEAN.title(),
        "train: {learning_rate: 1e-3, epochs: '3'}\nbase: kitti/second.yaml",
    ],
)
def test_ways_of_saving_give_the_same_config(write, saved):
    assert load_config(write(saved, "saved.yaml")) == load_config(write(CLEAN))


def test_aliases_and_merge_keys_work():
    parsed, _ = parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\n", "test")
    assert parsed["b"] == {"x": 1, "y": 3}


def _bomb(item):
    return "k0: &k0 {a: 1}\n" + "".join(f"k{n}: &k{n} {item(', '.join([f'*k{n - 1}'] * 9))}\n" for n in range(1, 9))


REFUSED = {
    "line 5: 'train.epochs' is given twice, first on line 3": CLEAN + "  epochs: 4\n",
    "line 5: 'train' is given twice, first on line 2": CLEAN + "train: {batch_size: 1}\n",
    "line 5: 'train.EPOCHS' is given twice, first on line 3": CLEAN + "  EPOCHS: 4\n",
    "spaces or with tabs, not with both": CLEAN + "\tbatch_size: 3\n",
    "holds no settings": "# nothing\n",
    "not UTF-8": CLEAN.encode("utf-16"),
    "limit of 200,000 characters": "#" * (MAX_CHARACTERS + 1),
    "nest more than 20": "a: " + "[" * 5000,
    "20 deep": "a: &a [*a]\n",
    "more than 10,000 values": _bomb("[{}]".format),
    "counting each alias in full": _bomb("{{<<: [{}]}}".format),
    "python/object": "a: !!python/object/apply:builtins.print [run]\n",
    "not valid YAML": "a: !!int many\n",
    "a key must be a plain name": "[a]: 1\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_files_are_refused_by_name(write, complaint, cause):
    message = complaint(write(REFUSED[cause]))
    assert "mine.yaml" in message
    assert cause in message


tricky = st.sampled_from(["1e3", "010", "09", "no", "null", "", "<<", "1_0", "a\tb"])
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | tricky


@given(st.dictionaries(tricky, scalars | st.text() | st.lists(scalars)))
def test_what_is_written_reads_back_here_and_in_plain_pyyaml(settings):
    text = format_yaml(settings)
    assert parse_yaml(text, "test")[0] == yaml.safe_load(text) == settings
