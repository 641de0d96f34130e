"""Free text: which columns are detected as prose, what is learned from them, and how they are explained."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import polars_gbm as gbm
from polars_gbm.sklearn import GBMClassifier
from tests.polars.tables import predictions, real, rmse, split

FAST = {"effort": "fast"}
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprst" for vowel in "aeiou"]
FILLER = [first + second for first in SYLLABLES for second in SYLLABLES[:10]]


def reviews(rows=2000, seed=0, filler=FILLER, good="superb", bad="awful", space=" "):
    """Returns reviews where `y` is `x`, plus 2 if the good word occurs, minus 3 if the bad word occurs, plus noise."""
    rng = np.random.default_rng(seed)
    (has_good, has_bad), x = rng.random((2, rows)) < 0.3, rng.normal(size=rows)
    words = [
        [*rng.choice(filler, 14), *[good] * int(g), *[bad] * int(b)] for g, b in zip(has_good, has_bad, strict=True)
    ]
    texts = [space.join(rng.permutation(review_words)) for review_words in words]
    return pl.DataFrame(
        {"review": texts, "x": x, "y": 2 * has_good - 3 * has_bad + x + rng.normal(scale=0.2, size=rows)}
    )


@pytest.fixture(scope="module")
def text_model():
    return gbm.fit(reviews(), "y", text=["review"], **FAST)


def is_prose(values):
    rows = pl.DataFrame({"value": values}).with_columns(y=pl.int_range(pl.len()) % 7)
    model = gbm.Model(rows.select(gbm.train("y", "value", n_trees=1)).item())
    return any("prose" in note for note in model.summary()["notes"])


def test_real_reviews_are_detected_and_learned_as_well_as_by_tfidf():
    train, test = (real("modeldata", name) for name in ("training_data", "testing_data"))
    with pytest.warns(gbm.ModelWarning, match="'review' looks like prose"):
        model = gbm.fit(train, "score", "review")
    linear = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True), LogisticRegression())
    linear.fit(train["review"].to_list(), train["score"] == "great")
    baseline = roc_auc_score(test["score"] == "great", linear.decision_function(test["review"].to_list()))
    assert roc_auc_score(test["score"] == "great", predictions(model, test, label="great")) > baseline - 0.005 > 0.85


def test_names_codes_addresses_and_long_categories_are_not_prose():
    rng = np.random.default_rng(0)

    def fill_pattern(pattern, count=600):
        return [
            pattern.format(*rng.choice(FILLER, 9), n=rng.integers(1, 9999), m=rng.integers(10**4, 10**5))
            for _ in range(count)
        ]

    ordinary = {
        "names": fill_pattern("Dr. {} {} {}"),
        "addresses": fill_pattern("{n} North {} Avenue, Apt {n}, San {}, CA {m}"),
        "links": fill_pattern("https://{}.example/{}/{}-{}-{}-{}?page={n}"),
        "codes": fill_pattern("{}-{m}-{}-{n}-{}-{m}"),
        "answers": rng.choice(fill_pattern("I {} {} that the {} is {} {}", 60), 3000),
        "titles": real("dslabs", "movielens")["title"].unique(),
        "chinese names": ["".join(map(chr, rng.integers(0x4E00, 0x5200, 3))) for _ in range(600)],
    }
    assert [name for name, values in ordinary.items() if is_prose(values)] == []
    assert is_prose([*fill_pattern("The {} was {} and {}."), None, ""] + [None] * 5000)


@pytest.mark.parametrize("corruption", ["repeated", "placeholders"])
def test_prose_is_found_and_learned_among_copies_and_placeholders(corruption):
    train, test = real("modeldata", "training_data").select("review", "score"), real("modeldata", "testing_data")
    blanks = train[600:].with_columns(review=pl.lit("N/A"))
    rows = pl.concat([train[:600]] * 6 if corruption == "repeated" else [train[:600], blanks])
    with pytest.warns(gbm.ModelWarning, match="prose"):
        model = gbm.fit(rows, "score", **FAST)
    assert roc_auc_score(test["score"] == "great", predictions(model, test, label="great")) > 0.75


def test_short_phrases_get_a_note_that_points_to_text():
    rows = reviews(600).with_columns(pl.col("review").str.slice(0, 14))
    with pytest.warns(gbm.ModelWarning, match="If it holds phrases, name it in the option 'text'"):
        gbm.fit(rows, "y", n_trees=1)


def test_categorical_disables_tokenisation():
    rows = reviews(300)
    model = gbm.fit(rows, "y", "review", categorical=["review"], n_trees=20)
    assert np.ptp(predictions(model, reviews(50, seed=1))) == 0


def test_words_are_learned_beside_other_features(text_model):
    assert rmse(text_model, reviews(seed=1)) < 0.3
    assert text_model.summary()["features"] == ["review", "x"]
    assert text_model.summary()["notes"] == []


def test_a_word_is_learned_beside_a_much_stronger_feature():
    rows = reviews(4000).with_columns(x=pl.col("x").sign(), y=pl.col("y") - pl.col("x") + 200 * pl.col("x").sign())
    train, test = split(rows)
    assert rmse(gbm.fit(train, "y", text=["review"], **FAST), test) < 0.5


@pytest.mark.parametrize(
    ("letters", "good", "bad", "space"),
    [
        ("的一是在有和人这中大为上个国我以要他时来用们生到作地", "好吃", "难受", ""),
        ("กขคงจฉชซญดตถทธนบปผพฟ", "ลิ", "ว่", ""),
        (FILLER, "отлично", "ужасно", " "),
    ],
)
def test_any_writing_system_works(letters, good, bad, space):
    train, test = split(reviews(filler=list(letters), good=good, bad=bad, space=space))
    model = gbm.fit(train, "y", text=["review"], **FAST)
    assert rmse(model, test) < 0.35


def test_case_punctuation_and_physical_type_do_not_change_the_model(text_model):
    text = pl.col("review")
    for variant in (text.str.to_uppercase().str.replace_all(" ", "...") + "!", text.cast(pl.Categorical)):
        rows = reviews().with_columns(variant).reverse()
        assert gbm.fit(rows, "y", text=["review"], **FAST) == text_model
        assert predictions(text_model, rows).tolist() == predictions(text_model, reviews())[::-1].tolist()


def test_word_order_is_learned_from_bigrams():
    rows = reviews(good="dog bites man", bad="man bites dog")
    assert rmse(gbm.fit(rows[:1500], "y", text=["review"], **FAST), rows[1500:]) < 0.35


def test_the_vocabulary_comes_from_the_training_rows_alone():
    rows = reviews(1500).with_columns(held=pl.int_range(pl.len()) % 3 == 0)
    hinted = rows.with_columns(
        review=pl.when("held", pl.col("y") > 0).then(pl.col("review") + " giveaway").otherwise("review")
    )
    stored = bytes(gbm.fit(hinted, "y", text=["review"], validation="held", **FAST))
    # The last section holds the distributions for `drift`, which describe the validation rows too.
    stored = stored.partition(b"distributions")[0]
    assert b"superb" in stored
    assert b"giveaway" not in stored


def test_uninformative_words_do_not_overfit():
    rows = reviews(1500).with_columns(y=pl.col("x") > 0)
    scores = rows.select(gbm.cross_validate("y", "review", folds=3, n_trees=30).explode().struct.unnest())
    assert scores.filter(metric="auc")["value"].mean() == pytest.approx(0.5, abs=0.05)


def test_huge_empty_and_null_texts_work():
    extremes = pl.DataFrame(
        {"review": ["superb " + "filler " * 300_000, "", None, "?!"], "x": 0.0, "y": [2.0, 0, 0, 0]}
    )
    model = gbm.fit(pl.concat([reviews(), extremes]), "y", text=["review"], **FAST)
    assert predictions(model, extremes) == pytest.approx([2, 0, 0, 0], abs=0.8)
    alone = [predictions(model, extremes[row : row + 1])[0] for row in range(4)]
    assert alone == predictions(model, extremes).tolist()
    assert predictions(model, pl.DataFrame({"review": [None], "x": [0.0]}))[0] == alone[2]


def test_a_text_is_one_feature_whose_shap_value_is_exact(text_model):
    rows = reviews(40, seed=2)
    explained = rows.select(gbm.explain(text_model).struct.unnest())
    contributions = text_model.explain(rows)
    assert contributions.columns == ["review", "x"]
    assert sorted(text_model.importance()["feature"]) == ["review", "x"]
    assert (explained["baseline"] + contributions.sum_horizontal()).to_numpy() == pytest.approx(
        predictions(text_model, rows)
    )
    good, bad = (rows["review"].str.contains(word) for word in ("superb", "awful"))
    truth = 2 * good.cast(int) - 3 * bad.cast(int) + 0.3
    assert contributions["review"].to_numpy() == pytest.approx(truth.to_numpy(), abs=0.45)


def test_reasons_show_the_most_influential_word(text_model):
    rows = pl.DataFrame({"review": ["Baba SUPERB, bebe.", "bebe awful baba", "awful superb", None], "x": 0.0})
    reasons = rows.select(gbm.reasons(text_model, top=2).explode().struct.unnest()).filter(feature="review")
    assert reasons["value"].to_list() == ["superb", "awful", "awful", None]


def test_trees_show_the_word_that_a_split_tests(text_model):
    word_splits = text_model.trees().filter(pl.col("categories").list.contains("awful"))
    values = text_model.trees().select("tree", left="node", with_word="value")
    first = word_splits.join(values, on=["tree", "left"]).sort("gain").row(-1, named=True)
    assert first["with_word"] < first["value"]
    assert first["threshold"] is None


@pytest.mark.parametrize("format", ["sql", "lightgbm"])
def test_export_of_a_text_model_is_refused_with_the_reason(text_model, format):
    with pytest.raises(ValueError, match=f"'{format}' cannot express the words of the text in 'review'"):
        text_model.export(format)


def test_init_model_keeps_its_words_and_learns_new_ones(text_model):
    later = reviews(seed=3, good="splendid")
    continued = gbm.fit(later, "y", init_model=text_model, **FAST)
    assert rmse(continued, reviews(seed=4, good="splendid")) < 0.35
    rounds = text_model.summary()["n_trees"]
    assert predictions(continued, later, n_trees=rounds).tolist() == predictions(text_model, later).tolist()


def test_the_estimator_learns_multiclass_labels_from_text():
    train, test = split(reviews().with_columns(label=(pl.col("y") - pl.col("x")).round().cast(int)))
    train, test = (rows.filter(pl.col("label").is_in([-3, -1, 0, 2])) for rows in (train, test))
    estimator = GBMClassifier(text=["review"], exclude=["y"], **FAST).fit(train.drop("label"), train["label"])
    assert estimator.score(test.drop("label"), test["label"]) > 0.98
    assert estimator.feature_importances_[0] > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": ["x"]}, "'text' names 'x', which holds numbers"),
        ({"text": ["reveiw"]}, "Did you mean 'review'"),
        ({"text": ["review"], "categorical": ["review"]}, "both name 'review'"),
        ({"text": ["review"], "monotone": {"review": 1}}, "words, tags or keys have no order"),
    ],
)
def test_wrong_options_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        gbm.fit(reviews(60), "y", **options)
