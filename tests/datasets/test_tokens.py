"""TokenFile, Sliced and pack. `tests/projects` reads the files that the real builders write."""

import pickle

import numpy as np
import pytest

import xsampler as xs
from tests.tokens import write_tokens

DOCUMENTS = [[5, 6, 7], [], [8, 9, 10, 11]]


def piece(index, start, stop):
    return xs.Draw(index, 0, span=slice(start, stop))


@pytest.fixture
def prefix(tmp_path):
    return write_tokens(tmp_path / "文本 v1.2", DOCUMENTS)


def test_a_file_gives_its_samples_and_their_spans(prefix):
    for name in (prefix, f"{prefix}.bin", f"{prefix}.idx"):
        file = xs.TokenFile(name)
        assert [sample.tolist() for sample in file] == DOCUMENTS and file.lengths.tolist() == [3, 0, 4]
    assert file[piece(2, 1, 3)].tolist() == xs.Sliced(file)[piece(2, 1, 3)].tolist() == [9, 10]
    file[-1][:] = 0
    assert file[2].tolist() == DOCUMENTS[2]
    with pytest.raises(ValueError, match="tokens 1 to 4 of sample 0, which has only 3"):
        file[piece(0, 1, 4)]


def test_it_pickles_as_its_path(tmp_path, monkeypatch):
    write_tokens(tmp_path / "large", [range(9)] * 999)
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(xs.TokenFile("large"))
    monkeypatch.chdir(tmp_path.parent)
    assert len(pickled) < 400 and pickle.loads(pickled)[998].tolist() == list(range(9))


@pytest.mark.parametrize("suffix", [".bin", ".idx"])
def test_a_file_that_is_cut_anywhere_or_longer_or_missing_is_named(prefix, suffix):
    path = prefix.with_name(prefix.name + suffix)
    whole = path.read_bytes()
    for content in [*(whole[:size] for size in range(len(whole))), whole + b"\0\0"]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"v1.2{suffix}' "):
            xs.TokenFile(prefix)
    path.unlink()
    with pytest.raises(FileNotFoundError, match=f"v1.2{suffix}'"):
        xs.TokenFile(prefix)


@pytest.mark.parametrize(("place", "words"), [(0, "not an index"), (9, "version 9"), (17, "type 9"), (34, "damaged")])
def test_a_damaged_index_is_named(prefix, place, words):
    path = prefix.with_name(prefix.name + ".idx")
    content = bytearray(path.read_bytes())
    content[place] = 9
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"idx' .*{words}"):
        xs.TokenFile(prefix)


def test_zeros_anywhere_in_an_index_are_found_when_it_is_opened(tmp_path):
    count = 70_000
    prefix = write_tokens(tmp_path / "zeros", [[7] * (1 + n % 3) for n in range(count)])
    path = tmp_path / "zeros.idx"
    whole = path.read_bytes()
    assert xs.TokenFile(prefix)[-1].tolist() == [7]
    lengths, starts = 34, 34 + 4 * count
    places = [*range(lengths, starts + 8 * count, 9973), lengths + 4 * (2**15 - 1), starts - 4, starts + 8 * 2**15]
    for place, size in [*((place, 512) for place in places), (places[-3], 4), (places[-1], 8), (lengths, 12 * count)]:
        path.write_bytes(whole[:place] + bytes(size) + whole[place + size :])
        with pytest.raises(ValueError, match=r"damaged near sample|describes 0"):
            xs.TokenFile(prefix)


def test_a_file_of_empty_samples_is_read(tmp_path):
    assert [sample.tolist() for sample in xs.TokenFile(write_tokens(tmp_path / "empty", [[], []]))] == [[], []]


def chunked(lengths):
    return xs.Chunked(lengths, 4)


def split(lengths):
    return xs.Packed(lengths, 4, too_long="split")


@pytest.mark.parametrize("plan_of", [chunked, split, lambda lengths: xs.Interleaved([chunked(lengths)])])
def test_lengths_without_the_end_of_text_token_are_an_error(plan_of, tmp_path):
    documents = [[5] * length + [0] for length in (3, 300, 6, 11)]
    lengths = np.array(list(map(len, documents)))
    tables = [{"input_ids": tokens} for tokens in documents]
    for dataset in (xs.Sliced(documents), xs.Sliced(tables), xs.TokenFile(write_tokens(tmp_path / "a", documents))):
        for draw in pickle.loads(pickle.dumps(next(iter(xs.Stream(plan_of(lengths - 1)))))):
            with pytest.raises(ValueError, match=f"built for {lengths[draw] - 1}.*end-of-text"):
                dataset[draw]
        rows = [xs.pack([dataset[draw] for draw in batch], 4) for batch in plan_of(lengths).batches(0)]
        assert sum((row["tokens"][row["segments"] > 0] == 0).sum() for row in rows) == 4


@pytest.mark.parametrize("too_long", ["error", "drop"])
def test_whole_samples_keep_an_uncounted_end_of_text_token_or_do_not_fit(too_long):
    def packed(length):
        plan = xs.Packed([length] * 2, 8, too_long=too_long)
        return xs.pack([[5] * length + [9] for _ in plan.batch(0, 0)], 8)["tokens"].tolist()

    assert packed(3) == [[5, 5, 5, 9] * 2]
    with pytest.raises(ValueError, match=r"do not fit.*special tokens"):
        packed(4)


@pytest.mark.parametrize("plan_of", [chunked, split])
def test_a_dataset_must_follow_the_plans_spans(plan_of, prefix):
    class Own(list):
        def __getitem__(self, draw):
            return super().__getitem__(draw)[draw.span]

    class Declared(Own):
        follows_spans = True

    texts, file = [[1] * 9] * 3, xs.TokenFile(prefix)
    check = xs.Stream(plan_of([9] * 3)).feed.check_dataset
    for dataset in (texts, Own(texts), xs.Seeded(texts), xs.Concatenated([xs.Sliced(texts[:1]), texts[1:]])):
        with pytest.raises(ValueError, match=r"Wrap it in Sliced.*follows_spans"):
            check(dataset)
        check(xs.Sliced(dataset))
    for dataset in (file, Declared(texts), xs.Seeded(xs.Sliced(texts)), xs.Seeded(xs.Concatenated([file]))):
        check(dataset)
    blend = xs.Interleaved([plan_of([9] * 3), xs.Packed([3] * 3, 4)])
    for plan in (blend, xs.Tiled(blend, 1)):
        xs.Stream(plan).feed.check_dataset(xs.Concatenated([file, texts]))
        with pytest.raises(ValueError, match="Wrap it in Sliced"):
            xs.Stream(plan).feed.check_dataset(xs.Concatenated([texts, file]))


def test_a_blend_of_files_and_lists_gives_each_piece_through_the_wrappers(prefix):
    samples = [{"input_ids": np.arange(20, 29), "labels": list(range(30, 39)), "name": "abc", "id": 7}]
    file = xs.TokenFile(prefix)
    dataset = xs.Seeded(xs.Sliced(xs.Concatenated([file, samples])))
    plan = xs.Interleaved([xs.Chunked(file.lengths, 7), xs.Packed([9], 7, too_long="split")])
    rows = [xs.pack(dataset.__getitems__(batch), 7, labels=True) for batch in plan.batches(0)]
    assert sorted(int(t) for row in rows for t in row["tokens"][row["segments"] > 0]) == [*range(5, 12), *range(20, 29)]
    wanted = {6, 7, 9, 10, 11, *range(31, 37), 38}
    assert {int(label) for row in rows for label in row["labels"][0]} == {-100, *wanted}


def test_sliced_cuts_each_form_of_sample():
    dataset = xs.Sliced(["abcd", (1, 2, 3), (np.arange(3), [4, 5, 6], 9), {"a": [1, 2, 3], "b": [1]}])
    assert [dataset[piece(0, 1, 3)], dataset[piece(1, 1, 3)], dataset[0]] == ["bc", (2, 3), "abcd"]
    assert dataset[piece(2, 1, 3)][1:] == ([5, 6], 9)
    with pytest.raises(ValueError, match="cannot tell which are its tokens"):
        dataset[piece(3, 0, 1)]
    with pytest.raises(ValueError, match="has only 4"):
        dataset[piece(0, 2, 5)]


def test_sliced_leaves_a_chats_messages_whole():
    chat = {"input_ids": [1, 2, 3], "labels": [-100, 2, 3], "messages": [{"role": "user"}], "images": []}
    assert xs.Sliced([chat])[piece(0, 0, 2)] == {**chat, "input_ids": [1, 2], "labels": [-100, 2]}
    with pytest.raises(ValueError, match="cannot tell which are its tokens"):
        xs.Sliced([{**chat, "labels": [2, 3]}])[piece(0, 0, 2)]


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        ({"text": [1]}, "input_ids"),
        ({"input_ids": [1, 2], "labels": 1}, "one whole number"),
        ({"input_ids": [1, 0], "attention_mask": [1, 0]}, "is padded"),
        ([1] * 9, "Sliced"),
        ({"input_ids": [1, 2], "pixel_values": [np.ones((3, 2, 2))]}, "pixel_values.*would lose"),
        ({"input_ids": [1, 2], "weights": [0.5, 1]}, "weights.*would lose"),
    ],
)
def test_pack_names_a_bad_sample(sample, words):
    with pytest.raises(ValueError, match=words):
        xs.pack([sample], 4, labels=True)


def test_pack_leaves_out_what_is_no_input_of_a_model():
    notes = {"text": "ab", "id": np.int64(3), "messages": [{"role": "user"}], "words": ["a"], "none": None, "no": []}
    for extra in (notes, {name: np.array(notes[name]) for name in ("text", "messages", "words")}):
        assert xs.pack([{"input_ids": [1, 2], "lengths": [2], **extra}], 2)["tokens"].tolist() == [[1, 2]]


def test_pack_does_not_lose_a_picture():
    picture = pytest.importorskip("PIL.Image").new("RGB", (2, 2))
    for value in (picture, [picture]):
        with pytest.raises(ValueError, match=r"images.*would lose"):
            xs.pack([{"input_ids": [1, 2], "images": value}], 2)
