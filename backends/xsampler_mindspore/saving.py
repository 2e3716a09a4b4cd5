"""Writing a network and a sampler's state to one checkpoint file, on the right cards."""

from __future__ import annotations

import os
import shutil
from typing import Any

import mindspore as ms

from xsampler.backend import BaseStream, FilePath, State

from . import ranks

_EACH_CARD = "{rank}"


class Saver:
    def __init__(self, path: FilePath, sampler: BaseStream) -> None:
        if not os.fspath(path).endswith(".ckpt"):
            raise ValueError(f"path is {os.fspath(path)!r}, but MindSpore loads only .ckpt files. End it with .ckpt.")
        self._path, self._sampler = os.path.abspath(os.path.expanduser(path)), sampler

    def _card(self) -> int:
        """This card's number. Several cards may share a shard, so the shard's number would not tell them apart."""
        return ranks.card_number(self._sampler.rank)

    def path(self) -> str:
        return self._path.replace(_EACH_CARD, str(self._card())) if _EACH_CARD in self._path else self._path

    def check(self) -> None:
        if ms.get_auto_parallel_context("pipeline_stages") > 1 and _EACH_CARD not in self._path:
            raise ValueError(
                "With pipeline stages no card has the whole network, so one file cannot hold it. "
                f'Put {_EACH_CARD} in the path, as in "last-{_EACH_CARD}.ckpt", and each card saves its own part.'
            )

    def save(self, network: Any, state: State) -> None:
        own_file, card = _EACH_CARD in self._path, self._card()
        keeps = own_file or card == 0
        if not keeps and not ranks.slices_weights():  # Joining sliced weights is a collective, which needs every card.
            return
        path = os.path.realpath(self.path())
        # MindSpore makes temporary files of its own. This folder's name is fixed, so the next save removes them all.
        folder = os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.saving-{card}")
        shutil.rmtree(folder, ignore_errors=True)
        os.makedirs(folder)
        try:
            temporary = os.path.join(folder, "next.ckpt")
            ms.save_checkpoint(network, temporary, integrated_save=not own_file, append_dict=state)
            if keeps:
                os.replace(temporary, path)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
