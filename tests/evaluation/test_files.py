import io
import tracemalloc

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from crossbits.evaluation import read_features

RNG = np.random.default_rng(0)
IMAGES, TEXTS, CLASSES = RNG.random((30, 10)), RNG.random((30, 20)), np.arange(30) % 3
ONE_HOT = np.eye(3)[CLASSES]
MULTI_HOT = np.maximum(ONE_HOT, RNG.random((30, 3)) < 0.3)
LABELS = {
    "from 0": CLASSES[:, None],
    "from 1": CLASSES[:, None] + 1.0,
    "one-hot": ONE_HOT,
    "signed": 2 * ONE_HOT - 1,
    "multi-hot": MULTI_HOT.astype(np.uint8),
}


def npz(**variables):
    file = io.BytesIO()
    np.savez_compressed(
        file, **{k: v.toarray() if scipy.sparse.issparse(v) else v for k, v in variables.items()}
    )
    return file.getvalue()


def v5(compress=True, **variables):
    file = io.BytesIO()
    for name, value in variables.items():
        if isinstance(value, list):
            variables[name] = np.fromiter(value, dtype=object)
    scipy.io.savemat(file, variables, do_compression=compress)
    return file.getvalue()


def v73(**variables):
    """HDF5 as MATLAB writes it: a 512-byte header, axes reversed, cells by reference, sparse by column."""

    def write(group, name, value):
        if isinstance(value, list):
            parts = [
                write(root.require_group("#refs#"), f"{name}{i}", part).ref for i, part in enumerate(value)
            ]
            node, kind = group.create_dataset(name, data=[parts], dtype=h5py.ref_dtype), "cell"
        elif isinstance(value, str):
            node, kind = (
                group.create_dataset(name, data=[[ord(letter)] for letter in value], dtype="u2"),
                "char",
            )
        elif scipy.sparse.issparse(value):
            node, kind = group.create_group(name), "double"
            node.update(data=value.data, ir=value.indices.astype("u8"), jc=value.indptr.astype("u8"))
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        else:
            node, kind = group.create_dataset(name, data=np.atleast_2d(value).T, compression="gzip"), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    file = io.BytesIO()
    with h5py.File(file, "w", userblock_size=512) as root:
        for name, value in variables.items():
            write(root, name, value)
    return b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + file.getvalue()[128:]


def standard(images=IMAGES, texts=TEXTS, labels=CLASSES):
    arrays = {"I": images, "T": texts, "L": labels}
    return {
        f"{stem}_{end}": rows[part]
        for stem, rows in arrays.items()
        for end, part in [("tr", slice(20)), ("te", slice(20, 30))]
    }


def assert_is_the_data(data, labels=ONE_HOT):
    assert np.array_equal(data.views[0], IMAGES)
    assert np.array_equal(data.views[1], TEXTS)
    assert np.array_equal(data.labels, labels)


def stored(rows, turned, sparse):
    rows = rows.T if turned else rows
    return scipy.sparse.csc_array(rows.astype(float)) if sparse else rows


WAYS = st.lists(st.tuples(st.booleans(), st.booleans()), min_size=3, max_size=3)


@given(st.sampled_from([npz, v5, v73]), st.sampled_from(list(LABELS)), WAYS)
def test_the_standard_layout_however_it_is_stored(save, form, ways):
    # I_te and T_tr are square, so only their other parts tell which way they lie.
    variables = standard(labels=LABELS[form])
    data = read_features(
        save(**{name: stored(rows, *ways["ITL".index(name[0])]) for name, rows in variables.items()})
    )
    assert_is_the_data(data, MULTI_HOT if form == "multi-hot" else ONE_HOT)
    assert data.test.tolist() == [False] * 20 + [True] * 10


@given(st.sampled_from([v5, v73]), st.sampled_from(list(LABELS)), st.sampled_from(["y", "Y", "gt"]), WAYS)
def test_the_cell_layout_however_it_is_stored(save, form, name, ways):
    images, texts, labels = (
        stored(rows, *way) for rows, way in zip((IMAGES, TEXTS, LABELS[form]), ways, strict=True)
    )
    data = read_features(save(X=[images, texts, images], **{name: labels}))
    assert_is_the_data(data, MULTI_HOT if form == "multi-hot" else ONE_HOT)
    assert (data.view_names, data.test) == (("view0", "view1", "view2"), None)


@pytest.mark.parametrize("save", [v5, v73])
@pytest.mark.parametrize("labels", [["ant", "bee", "camel"] * 10, [CLASSES, CLASSES]])
def test_labels_in_a_cell(save, labels):
    assert_is_the_data(read_features(save(data=[IMAGES.T, TEXTS.T], truelabel=labels)))


def test_the_other_known_layouts():
    renamed = {
        "XYL"["ITL".index(k[0])] + {"tr": "Train", "te": "Test"}[k[2:]]: v for k, v in standard().items()
    }
    with_database = {k.replace("_tr", "_db"): v for k, v in standard().items()} | {
        "I_tr": IMAGES[:5],
        "T_tr": TEXTS[:5],
    }
    whole = {"IAll": IMAGES, "YAll": TEXTS, "LAll": ONE_HOT}
    for variables in (renamed, with_database, whole, {"I_tr": IMAGES, "T_tr": TEXTS, "L_tr": CLASSES}):
        assert_is_the_data(read_features(v5(**variables)))


def test_plain_pairs_need_no_labels(tmp_path):
    groups = np.arange(30) // 5
    (tmp_path / "pairs.npz").write_bytes(npz(image=IMAGES, text=TEXTS.T, groups=groups, is_test=groups == 2))
    data = read_features(tmp_path / "pairs.npz")
    assert (data.name, data.labels, data.views[1].shape) == ("pairs", None, (30, 20))
    assert (data.groups.tolist(), data.test.tolist()) == (groups.tolist(), (groups == 2).tolist())


def test_more_classes_than_items_are_not_taken_for_items():
    assert read_features(npz(image=IMAGES, text=TEXTS, labels=np.eye(30, 50))).labels.shape == (30, 50)


@pytest.mark.parametrize("save", [npz, v5, v73])
def test_an_unknown_layout_lists_its_variables_and_can_be_named(save):
    file = save(audio=IMAGES, words=TEXTS, kind=CLASSES)
    with pytest.raises(ValueError, match=r"not a known one.*audio \(30x10 .*--variable image=A"):
        read_features(file)
    data = read_features(file, {"sound": "audio", "text": "words", "labels": "kind"})
    assert_is_the_data(data)
    assert data.view_names == ("sound", "text")


def test_names_join_parts_and_leave_roles_out():
    file = v5(**standard())
    data = read_features(file, {"a": "I_te+I_tr", "b": "T_te+T_tr"})
    assert (data.test.sum(), data.labels) == (20, None)
    assert read_features(file, {"labels": "none"}).labels is None


def without(name):
    return {key: rows for key, rows in standard().items() if key != name}


@pytest.mark.parametrize("save", [npz, v5, v73])
@pytest.mark.parametrize(
    ("variables", "names", "message"),
    [
        (standard(texts=np.where(TEXTS[22, 4] == TEXTS, np.nan, TEXTS)), {}, r"T_te holds NaN.*\[2, 4\]"),
        (standard(labels=np.where(CLASSES == 2, np.nan, CLASSES)), {}, "L_tr holds NaN"),
        (standard(labels=IMAGES[:, 0]), {}, "L_tr holds fractions"),
        (standard() | {"I_tr": IMAGES[:19]}, {}, "rows do not match.*I_tr is 19x10"),
        (standard(texts=TEXTS[:29]), {}, "rows do not match.*T_te is 9x20"),
        (standard() | {"T_te": TEXTS[:10, :7]}, {}, "T_tr has 20 values an item"),
        ({"image": IMAGES, "text": IMAGES[:29]}, {}, "rows do not match"),
        ({"image": IMAGES[:, :3], "text": TEXTS[:29, :3], "y": ONE_HOT}, {}, "rows do not match"),
        ({"image": IMAGES.reshape(30, 5, 2), "text": TEXTS}, {}, "image must be a matrix"),
        (without("L_te"), {}, "labels are missing.*labels=none"),
        (without("T_te"), {}, "not a known one"),
        (standard(), {"image": "I"}, "image must name a variable.*I_tr"),
        (standard(), {"image": "I_tr"}, "two or more views"),
        (standard(), {"labels": "L_tr"}, r"every variable as TRAIN\+TEST"),
    ],
)
def test_a_fault_is_named(save, variables, names, message):
    with pytest.raises(ValueError, match=message):
        read_features(save(**variables), names)


def test_a_cell_without_labels_is_an_error():
    with pytest.raises(ValueError, match="labels are missing"):
        read_features(v5(X=[IMAGES, TEXTS]))


@given(st.sampled_from([npz, v5, v73]), st.floats(0, 0.95))
def test_a_file_cut_short_is_a_plain_error(save, share):
    file = save(**standard())
    with pytest.raises(ValueError, match="Cannot use the file"):
        read_features(file[: int(share * len(file))])


@pytest.mark.parametrize(
    ("old", "new"), [((9, 2400), (99, 2400)), ((30, 10), (30, 10**8)), ((6, 8, 6), (6, 8, 0x806))]
)
def test_a_damaged_v5_tag_is_a_plain_error(old, new):
    file = v5(compress=False, X=[IMAGES, TEXTS], y=CLASSES)
    with pytest.raises(ValueError, match=r"damaged.*X does not hold what its header says"):
        read_features(file.replace(np.uint32(old).tobytes(), np.uint32(new).tobytes(), 1))


def test_a_struct_is_refused_unless_unused():
    file = v5(image=IMAGES, notes={"year": 2010}, text=TEXTS, labels=CLASSES)
    assert_is_the_data(read_features(file))
    with pytest.raises(ValueError, match="notes holds a struct"):
        read_features(file, {"labels": "notes"})


def test_pickled_objects_are_refused_unless_unused():
    with pytest.raises(ValueError, match="labels holds pickled objects"):
        read_features(npz(image=IMAGES, text=TEXTS, labels=CLASSES.astype(object)))
    assert_is_the_data(read_features(npz(image=IMAGES, text=TEXTS, labels=CLASSES, notes=np.array([{}]))))


def test_values_kept_in_another_file_are_not_followed(tmp_path):
    (tmp_path / "raw").write_bytes(IMAGES.tobytes())
    with h5py.File(tmp_path / "features.mat", "w") as root:
        root.create_dataset("image", IMAGES.shape, "f8", external=[(tmp_path / "raw", 0, IMAGES.nbytes)])
        root["text"] = TEXTS
    with pytest.raises(ValueError, match="stored in another file"):
        read_features(tmp_path / "features.mat")


@pytest.mark.parametrize(
    "save",
    [
        lambda big: npz(image=big, text=big),
        lambda big: v5(X=[big, big], y=CLASSES),
        lambda big: v73(X=[big, big], y=CLASSES),
        lambda big: v5(image=scipy.sparse.csc_array(big), text=TEXTS),
    ],
)
def test_a_file_past_the_limit_is_refused_before_the_memory_is_spent(save):
    file = save(np.zeros((2_000, 1_000)))
    tracemalloc.start()
    with pytest.raises(ValueError, match="limit is 1 MB"):
        read_features(file, max_bytes=1_000_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000_000


def test_the_public_files(shared_data):
    wiki = read_features(shared_data / "wiki" / "wiki.mat")
    assert ([view.shape for view in wiki.views], wiki.test.sum()) == ([(2866, 128), (2866, 10)], 693)
    digits = read_features(shared_data / "handwritten" / "Handwritten.mat")
    assert (len(digits.views), digits.labels.sum(axis=0).tolist()) == (6, [200] * 10)
