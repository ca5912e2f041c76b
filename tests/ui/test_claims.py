"""What the lessons, their exercises and their links say will happen, on the data and seed that they open."""

import json
import re
from functools import cache

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from crossbits.collection import Collection
from crossbits.evaluation import score
from crossbits.hashing.registry import make_model
from crossbits.ui.lessons import basics
from crossbits.ui.lessons.bits import agreement_by_sureness, recall
from crossbits.ui.lessons.common import LessonText, lesson_run, playground_run, sample_inputs
from crossbits.ui.lessons.exercises import exercises_of, outcome, playground_link
from crossbits.ui.playground.data import toy_inputs
from crossbits.ui.playground.runs import Setup, noise, run
from tests.sources import SAMPLE
from tests.ui.pages import labelled, notices, visit
from tests.ui.test_lessons import LESSONS

pytestmark = pytest.mark.slow
PICTURE_QUERIES, TEXT_QUERIES = 0, 1
CLEARLY = 0.03
N_CLASSES = len({row["label"] for row in SAMPLE})


def traces(app, chart=-1):
    return json.loads(app.get("plotly_chart")[chart].proto.spec)["data"]


def prose(app, *quotes):
    """Return a page's words, which must hold the claims that the caller tests."""
    words = " ".join(" ".join(block.value for block in (*app.markdown, *app.caption)).split())
    words = re.sub(r"\\(?=\W|_)", "", words)
    assert not [quote for quote in quotes if quote not in words]
    return words


def lesson_saying(lesson, *quotes, **url):
    app = visit("how_it_works", lesson=lesson, **url)
    prose(app, *quotes)
    return app


class Opened:
    """The playground at a link: its scores, chance and any sweep."""

    def __init__(self, link):
        app = visit("playground", **link)
        assert not app.warning and not notices(app)
        self.scores = np.array([float(metric.value) for metric in app.metric])
        self.chance = float(re.search(r"chance ([\d.]+)", app.metric[0].label.replace("\\", ""))[1])
        if "sweep" in link:
            first, second, _ = traces(app)
            self.at = dict(zip(first["x"], np.transpose([first["y"], second["y"]]), strict=True))
            self.curve = np.array(list(self.at.values()))


@cache
def usual(method="ucmfh"):
    return Opened({"method": method}).scores


LINKS = {
    "Watch two bits part four blobs": lambda page: page.scores > 0.85,
    "With only 4 visual words, texts find fewer of the right pictures": lambda page: (
        page.scores < usual() - CLEARLY
    )[1],
    "With only 5 topics, texts find less": lambda page: (page.scores < usual() - 0.1)[1],
    "Search with a single bit, and lose most of the lead over chance": lambda page: (
        page.scores - page.chance < (usual() - page.chance) / 5
    ),
    "Sweep the bits, and see the gain level off": lambda page: (
        page.at["128"] - page.at["64"] < (page.at["64"] - page.at["1"]) / 10
    ),
    "Give CCA + ITQ more bits, the other way to find more": lambda page: page.at["32"] > page.at["4"] + 0.1,
    "Sweep mu with the paper's updates alone: a very large one stalls them": lambda page: (
        page.at["10000"] < page.at["1"] - 0.1
    ),
    "Run the method as printed, which scores lower": lambda page: page.scores < usual() - CLEARLY,
    "Stop after the first round, before the scores have risen": lambda page: page.scores < usual() - 0.05,
    "Sweep C: with too wide a margin, texts find less": lambda page: (page.at["1000"] < page.at["1"] - 0.2)[
        TEXT_QUERIES
    ],
    "Give CCA + ITQ more bits, and buy back some of the price": lambda page: (
        page.at["64"] > page.at["4"] + 0.1
    ),
    "Sweep the detail: class scores fall as it grows": lambda page: (
        (page.at["4"] < page.at["1"]) & (page.at["1"] < page.at["0"])
    ),
    "See a kernel's boundaries follow the rings": lambda page: page.scores > 0.95,
    "Sweep the anchors on the rings, from chance to perfect": lambda page: (
        (abs(page.at["1"] - page.chance) < CLEARLY) & (page.at["50"] > 0.99)
    ),
    "Observe only 0.1% of the pairs, as the paper does, and score lower": lambda page: (
        page.scores < usual("plmh") - CLEARLY
    ),
    "Give CVH more bits: texts find more, and then less": lambda page: (
        page.at["32"] > np.maximum(page.at["2"], page.at["128"]) + 0.1
    )[TEXT_QUERIES],
    "Run SCMFH as printed, and pictures find far less": lambda page: (page.scores < usual("scmfh") - 0.1)[
        PICTURE_QUERIES
    ],
    "Run PLMH with the paper's settings, which barely beat chance": lambda page: (
        page.scores < page.chance + 0.06
    ),
    "Watch a linear method fail on the rings": lambda page: page.scores < page.chance + CLEARLY,
    "See unseen scores rise with the training size": lambda page: np.diff(page.curve[2::2], axis=0) > 0,
    "See the seed alone move a score by 0.05 or more": lambda page: np.ptp(page.curve, axis=0) >= 0.05,
    "See 64 bits of SigLIP score most of what 128 do": lambda page: page.at["64"] > 0.9 * page.at["128"],
}
EXPERIMENTS = [experiment for lesson in LESSONS for experiment in LessonText(lesson).experiments()]


@pytest.mark.parametrize(("label", "link"), EXPERIMENTS, ids=[label for label, _ in EXPERIMENTS])
def test_a_link_shows_what_it_says(label, link):
    # It names its data, whichever collection the visitor has open.
    assert "data" in link or link["collection"] == "sample"
    page = Opened(link)
    assert np.all(LINKS[label](page)), vars(page)


BOTH = [PICTURE_QUERIES, TEXT_QUERIES]
# What each link promises: (the link's settings that score higher, those that score lower, for which queries).
# None takes a setting away, which gives the page as it opens.
PROMISED = {
    "Watch two bits part four blobs": ({}, {"method": "random"}, BOTH),
    "With only 4 visual words": ({"words": None}, {}, TEXT_QUERIES),
    "With only 5 topics": ({"topics": None}, {}, TEXT_QUERIES),
    "Search with a single bit": ({"n_bits": None}, {}, BOTH),
    "Sweep the bits": ({"n_bits": 64}, {"n_bits": 1}, BOTH),
    "Give CCA + ITQ more bits": ({"n_bits": 32}, {"n_bits": 4}, BOTH),
    "Sweep mu": ({"mu": 1}, {"mu": 10000}, BOTH),
    "Run the method as printed": ({"preset": None}, {}, BOTH),
    "Stop after the first round": ({"step": None}, {}, BOTH),
    "Sweep C": ({"C": 1}, {"C": 1000}, TEXT_QUERIES),
    "Sweep the detail": ({"detail": 0}, {"detail": 4}, BOTH),
    "See a kernel's boundaries": ({}, {"method": None}, BOTH),
    "Sweep the anchors": ({"n_anchors": 50}, {"n_anchors": 1}, BOTH),
    "Observe only 0.1% of the pairs": ({"pair_share": None}, {}, BOTH),
    "Give CVH more bits": ({"n_bits": 32}, {"n_bits": 128}, TEXT_QUERIES),
    "Run SCMFH as printed": ({"preset": None}, {}, PICTURE_QUERIES),
    "Run PLMH with the paper's settings": ({"preset": None}, {}, BOTH),
    "Watch a linear method fail": ({"method": "kcmfh"}, {}, BOTH),
    "See unseen scores rise": ({"size": 800}, {"size": 20}, BOTH),
    "See 64 bits of SigLIP": ({"n_bits": 64}, {"n_bits": 4}, BOTH),
}


@cache
def scores_and_spreads(**link):
    """Return the playground's scores at a link, and the spreads that it measures at those settings."""
    metrics = visit("playground", **link, spread="on").metric
    return np.array(
        [(one.value, re.search(r"±([\d.]+)", one.proto.delta_description)[1]) for one in metrics], float
    ).T


CHANGES = {label: link for label, link in EXPERIMENTS if link.get("sweep") != "seed"}  # which promises noise


@pytest.mark.parametrize("label", CHANGES)
def test_no_link_promises_a_change_that_the_playground_calls_noise(label):
    ((*sides, queries),) = (promise for start, promise in PROMISED.items() if label.startswith(start))
    links = ({**CHANGES[label], "sweep": None, **changes} for changes in sides)
    (higher, spreads), (lower, other_spreads) = (
        scores_and_spreads(**{name: value for name, value in one.items() if value is not None})
        for one in links
    )
    limit = noise(np.maximum(spreads, other_spreads), same_seed=True)
    assert np.all((higher - lower > limit)[queries]), (higher, lower, limit)


@pytest.mark.parametrize("lesson", sorted(set(LESSONS) - {"idea"}))  # which is one screen
def test_each_exercise_comes_out_as_its_reason_explains(lesson):
    exercises = exercises_of(lesson)
    assert len(exercises) in (2, 3)
    for exercise in exercises:
        before, after = map(exercise.measure, exercise.setups)
        assert outcome(before, after)[0] == exercise.answer, (exercise.question, before, after)
        if not exercise.experiment:
            shown = Opened(playground_link(exercise.setups[1])).scores[exercise.direction]
            assert shown == round(after.value, 3)


@pytest.mark.parametrize("model", ["ucmfh", "scmfh", "kcmfh"])
def test_the_protocols_lesson_splits_the_fall_as_its_bars_do(model):
    app = visit("how_it_works", lesson="protocols", model=model)
    said = re.findall(r"\*\*([+-][\d.]+)\*\*", " ".join(block.value for block in app.markdown))
    assert list(map(float, said)) == pytest.approx(np.diff(traces(app)[TEXT_QUERIES]["y"]), abs=0.011)
    assert float(said[0]) < 0.015 and float(said[1]) < -0.05


def test_the_features_lesson_finds_that_features_matter_and_signs_cost():
    app = visit("how_it_works", lesson="features")
    plain, classic, siglip, chance = (trace["y"] for trace in traces(app))
    credited = re.findall(r"\| (Plain|Extended|SigLIP),.*?\*\*([\d.]+)\*\*", prose(app))
    assert [name for name, _ in credited] == ["Plain", "Extended", "SigLIP"]
    assert [float(said) for _, said in credited] == pytest.approx(
        [plain[1], classic[1], siglip[1]], abs=0.0051
    )
    assert classic[1] > plain[1] + 0.2
    assert siglip[1] > classic[1] + 0.1 > chance[1] + 0.4
    assert classic[0] > classic[1] and siglip[0] > siglip[1]


def whitening_gain(encoder, bits, seed=0):
    inputs = sample_inputs(encoder)
    runs = (lesson_run(inputs, "ucmfh", seed, n_bits=bits, whiten=whiten) for whiten in (0.0, 1.0))
    plain, whitened = (score(one.model, inputs.data, one.split, "unseen", "recall@10")[1] for one in runs)
    return whitened.value - plain.value


def test_whitening_does_what_the_features_lesson_says():
    app = lesson_saying(
        "features",
        "with SigLIP at 16 and 32 bits it lifted UCMFH by 0.03 or more on each of three seeds",
        "From 64 bits up it moves SigLIP's recall here by less than 0.02",
        "at 32 bits, the seed decides whether it helps or hurts",
    )
    said = re.search(r"recall by (\S+) with the extended features, and by (\S+) with", prose(app)).groups()
    drawn = [trace["y"][-1] - trace["y"][-2] for trace in traces(app)[1:3]]
    assert list(map(float, said)) == pytest.approx(drawn, abs=0.0051)
    gains = {
        encoder: [whitening_gain(encoder, 32, seed) for seed in range(3)] for encoder in ("classic", "siglip")
    }
    assert min(gains["classic"]) < 0 < max(gains["classic"]) and min(gains["siglip"]) >= 0.03
    assert min(whitening_gain("siglip", 16, seed) for seed in range(3)) >= 0.03
    assert max(abs(whitening_gain("siglip", bits)) for bits in (64, 128)) < 0.02


def test_the_protocols_lesson_and_its_exercises_give_the_same_numbers():
    sizes = f"{len(playground_run(sample_inputs(), 'ucmfh').split.test)} items against 400"
    unified, alone, unseen = traces(lesson_saying("protocols", sizes))[TEXT_QUERIES]["y"]
    databases, random = (
        [one.value for one in map(case.measure, case.setups)] for case in exercises_of("protocols")
    )
    assert databases == pytest.approx([alone, unseen]) and random[0] == pytest.approx(unified)
    assert random[1] == pytest.approx(Opened({}).chance, abs=CLEARLY)


def test_a_new_picture_lies_further_from_its_text():
    lesson_saying("idea", "a new picture lies further from its text")
    trained = playground_run(sample_inputs(), "ucmfh")
    differs = np.not_equal(*(values > 0 for values in trained.projections))
    assert differs[trained.split.test].mean() > differs[trained.split.train].mean() + CLEARLY


def test_by_hand_the_objective_falls_less_each_round():
    falls = -np.diff([basics.steps(rounds)[-1].objective for rounds in range(1, 5)])
    assert np.all(falls > 0) and np.all(np.diff(falls) < 0)


def test_unrelated_codes_differ_in_about_half_their_bits():
    (counts,) = traces(lesson_saying("query", "Unrelated codes differ in about half their bits", step="scan"))
    assert np.average(counts["x"], weights=counts["y"]) == pytest.approx(256 / 2, rel=0.05)


def test_a_bit_halves_the_items_and_is_no_class():
    words = prose(lesson_saying("bit", "parts the items about in half", "none stands for one class"))
    assert int(re.search(r"\*\*(\d+)%\*\*", words)[1]) > 75
    data = sample_inputs().data
    bits = Collection.sample().model.project(data.views[1], 1) > 0
    assert np.all(abs(bits.mean(axis=0) - 0.5) < 0.15) and data.labels.shape[1] == N_CLASSES
    assert abs(np.corrcoef(bits.T, data.labels.T)[:256, 256:]).max() < 0.6


def test_ucmfhs_objective_never_rises_and_near_items_get_near_codes():
    lesson_saying("ucmfh", "the objective never rises", "Near items get near codes")
    trained = run(sample_inputs(), Setup("ucmfh", {"n_bits": 32}))
    assert np.all(np.diff(trained.model.objective_) <= 0)
    texts = trained.model.preprocess(trained.inputs.data.views[1][trained.split.train], 1)
    near, apart = pdist(texts), pdist(np.unpackbits(trained.model.codes_, axis=1), "hamming")
    assert apart[near < np.quantile(near, 0.01)].mean() < 0.75 * apart.mean()


def test_the_papers_updates_alone_crawl():
    lesson_saying("ucmfh", "over five times as many rounds, and still end higher")
    ours, papers = (
        lesson_run(sample_inputs(), "ucmfh", **more).model for more in ({}, {"accelerate": False})
    )
    assert papers.n_iter_ > 5 * ours.n_iter_ and papers.objective_[-1] > ours.objective_[-1]


def test_scmfh_leaves_many_training_items_on_the_margin_and_no_held_out_ones():
    app = lesson_saying("scmfh", "Many sit exactly on the edge", "Held-out items get no push")
    _, training, _, held_out = (np.mean(np.array(trace["x"]) == 1) for trace in traces(app, 0))
    assert training > 0.5 and held_out < 0.05


def test_kcmfhs_codewords_lie_apart_and_alone_give_a_class_one_code():
    quotes = "far from the others", f"of {N_CLASSES} classes get **{N_CLASSES} different codes**"
    lesson_saying("kcmfh", *quotes, detail=0)
    model = run(sample_inputs(), Setup("kcmfh", {"n_bits": 32, "detail": 0.0})).model
    assert pdist(model.class_codes_, "hamming").min() > 0.25


def test_plmhs_wrong_pairs_gain_weight():
    lesson_saying("plmh", "Those pairs gain weight")
    model, rows = run(toy_inputs("rings"), Setup("plmh", {"n_bits": 8, "n_anchors": 20})).model, np.arange(60)
    before, after = (model.pair_weights(rows, done) for done in (0, 1))
    gains = abs(after) - abs(before)
    assert gains.min() > -1e-9 and 0 < np.mean(gains > 1e-9) < 0.6


@pytest.mark.parametrize(
    ("link", "shown"),
    [
        ({}, ("100", "10")),
        ({"preset": "paper"}, ("100", "1")),
        ({"data": "blobs"}, ("100", "1")),
        ({"encoder": "siglip"}, ("1", "1")),
    ],
    ids=str,
)
def test_the_playground_starts_from_a_builds_settings_for_its_features(link, shown):
    app = visit("playground", **link)
    weight = [slider for slider in app.select_slider if slider.label.startswith("Weight")][-1]
    assert (labelled(app.select_slider, "mu").value, weight.value) == shown


def test_compare_opens_with_every_method_ahead_of_random_codes_under_one_protocol():
    for table in visit("compare").dataframe:
        *learned, random = table.value[["16 bits", "32 bits"]].to_numpy(float)
        assert np.all(learned > random + 0.1) and set(table.value["protocol"]) == {"per-modality"}


def test_unsure_bits_disagree_most_and_weighing_them_finds_more():
    trained = lesson_run(sample_inputs(), "cca")
    shares = agreement_by_sureness(trained)
    assert shares == sorted(shares) and shares[0] < 0.65 < 0.85 < shares[-1]
    assert recall(trained, "values").value > recall(trained, "signs").value + CLEARLY


def test_every_baseline_in_its_lesson_beats_chance_but_random_codes():
    quotes = "CVH, CMSSH and SCM see the labels", "UCMFH weighs the texts ten times"
    *directions, chance = traces(lesson_saying("baselines", *quotes))
    starts = {
        name: sample_inputs().starting_parameters(name)
        for name in ("ucmfh", "cca", "cvh", "imh", "cmssh", "scm")
    }
    models = [make_model(method, **start) for method, start in starts.items()]
    assert starts["ucmfh"] == {"view_weights": (1, 10)}
    supervised = [one.title for one in models if one.needs_labels or getattr(one, "use_labels", False)]
    assert supervised == ["CVH", "CMSSH", "SCM"]
    for *learned, random in (direction["y"] for direction in directions):
        assert min(learned) > chance["y"][0] + 0.05 > random


def test_the_plmh_lessons_line_fails_and_its_anchors_succeed():
    captions = " ".join(caption.value for caption in visit("how_it_works", lesson="plmh").caption)
    (line, chance), (bent, _) = np.array(re.findall(r"mAP@50 ([\d.]+); chance (\d\.\d+)", captions), float)
    assert line < chance + CLEARLY and bent > 0.95
