import contextlib
import csv
import io

from hypothesis import assume, given, settings
from hypothesis import strategies as st

import xsampler as xs

TEXT = st.lists(st.sampled_from([*"ab1 ,;|\t\n\"'#猫", "a.jpg", "label"]), max_size=5).map("".join)
NAMES = TEXT.map(lambda text: f"k{text}k")  # The reader strips cells, and turns numerals into numbers.


@settings(max_examples=250)
@given(st.data(), st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.booleans())
def test_what_the_csv_module_writes_is_read_back_or_refused(tmp_path_factory, data, delimiter, quoting, named):
    labels = data.draw(st.lists(data.draw(st.sampled_from([NAMES, st.integers(-5, 99)])), min_size=1, max_size=6))
    width = data.draw(st.integers(2, 4))
    place = data.draw(st.integers(0, width - 1))
    rows = [[label if at == place else data.draw(TEXT) for at in range(width)] for label in labels]
    # Without quoting, such a cell can be rows of its own. The manual states this limit.
    assume(delimiter in ",;" or not any("\n" in str(cell) and delimiter in str(cell) for row in rows for cell in row))
    text = io.StringIO()
    names = [["wanted" if at == place else f"other{at}" for at in range(width)]] * named
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(names + rows)
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    options = {"column": "wanted"} if named else {"column": place, "header": False, "delimiter": delimiter}
    with contextlib.suppress(ValueError):
        assert xs.read_labels(path, **options).tolist() == labels
