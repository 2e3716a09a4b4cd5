"""The column that is read when the user names none, and the header has no usual name."""

from __future__ import annotations

from ..inputs.arguments import shown
from ..system.stack import warn
from .cells import Request, is_number, is_path, key, most
from .header import ID_NAMES, SAMPLE_NAMES, counts_rows

_CONTENTS = "labels", "weights", "lengths"


def candidates(names: list[str], columns: list[tuple[str, ...]], request: Request) -> list[int]:
    """The columns that could be meant: all but those that are empty, or that only say which sample a row is."""
    are_paths = [all(map(is_path, cells)) for cells in columns]
    roles: dict[int, str] = {}
    has_counts = False  # whether a column before the meant one counts samples, and does not name them
    for place, cells in enumerate(columns):
        name = key(names[place]) if names and len(columns) > 1 else None
        follows_id = any(roles[at] != "meant" and names[at] for at in roles) if name else False
        if follows_id and name in ("samples", "images", "imgs", "files") and all(map(str.isdecimal, cells)):
            roles[place], has_counts = "doubtful", "meant" not in roles.values()  # "clip,samples,channels"
        elif are_paths[place] or (name is not None and SAMPLE_NAMES.fullmatch(name)):
            roles[place] = "sample"
        elif any(cells) and name is not None and ID_NAMES.fullmatch(name):
            # Beside a path, it could be the label, as in "Image,Id,split". Only ids that come first surely are not.
            is_id = _never_repeat(cells) and not any(are_paths[:place])
            roles[place] = "sample" if is_id else "meant" if any(are_paths) else "doubtful"
        elif any(cells) and name is not None and any(Request(content=one).places([name]) for one in _CONTENTS):
            roles[place] = "meant"
        elif any(cells):
            could_be_id = set(roles.values()) <= {"meant"} and (name is None or not place)
            roles[place] = _role(cells, could_be_id, after_path=any(are_paths[:place]))
    meant, doubtful, ids = ([at for at in roles if roles[at] == role] for role in ("meant", "doubtful", "ids"))
    are_rivals = request.content != "labels" or (has_counts and all(is_number(columns[at][0]) for at in meant))
    if len(meant) != 1 or (doubtful and are_rivals):
        return meant + doubtful + ids
    is_id_and_name = not names and len(columns) == 2 and not any(map(is_number, columns[meant[0]]))  # "1025794 A320"
    if doubtful and not is_id_and_name:
        taken, other = (shown(names[place]) if names else place for place in (meant[0], doubtful[0]))
        warn(f"Column {taken} is read, since column {other} looks like ids or captions. Pass column= to be sure.")
    return meant


def _role(cells: tuple[str, ...], could_be_id: bool, after_path: bool) -> str:
    """A column may be "meant", or may hold "ids". Where ids or captions are only likelier, it is "doubtful"."""
    if not _never_repeat(cells):
        return "meant"
    if counts_rows(cells, 0) or counts_rows(cells, 1) or not most(map(is_number, cells)):  # Some ids look like numbers.
        return "doubtful" if after_path else "ids"
    # Other numbers may be weights or lengths. A row needs only one id, and that is a whole number.
    return "doubtful" if could_be_id and all(map(str.isdecimal, cells)) else "meant"


def _never_repeat(cells: tuple[str, ...]) -> bool:
    return len(set(cells)) == len(cells)
