"""Sink mode on a CPU. We have no Ascend card, so three things are stood in for, and nothing else.

They are the device's name, its queue, and the GetNext that reads that queue. MindSpore's own sink loop, `Model.build`,
`DatasetHelper` and `data_sink` all run. So these tests show the order of batches and the callbacks' counters. They show
nothing of HCCL, or of compiling a graph for the card.
"""

import contextlib
import importlib
import queue
import threading
import time
from unittest import mock

import mindspore as ms

MODEL, HELPER, DATA_SINK = (
    importlib.import_module(f"mindspore.train.{name}") for name in ("model", "dataset_helper", "data_sink")
)


class Named:
    """A module, with some of its attributes replaced."""

    def __init__(self, module, **replaced):
        vars(self).update(replaced, module=module)

    def __getattr__(self, name):
        return getattr(self.module, name)


class CardQueue:
    """Fills itself from the dataset on a thread, far ahead of the training, as a card's queue does."""

    queue_name = "card"

    def __init__(self, dataset):
        self.dataset, self.filler, self.stopped = dataset, None, threading.Event()

    def __deepcopy__(self, memo):
        return self

    def send(self, num_epochs=-1):
        self.release()
        self.iterator = self.dataset.create_tuple_iterator(num_epochs=num_epochs, output_numpy=True)
        self.num_epochs = num_epochs
        self.start()

    def _reset(self, step, size):
        self.release()
        self.iterator._reset(step, size)
        self.start()

    def start(self):
        self.rows, self.stopped = queue.Queue(32), threading.Event()
        self.filler = threading.Thread(target=self.fill, args=(self.iterator, self.num_epochs), daemon=True)
        self.filler.start()

    def fill(self, iterator, num_epochs):
        try:
            while num_epochs and not self.stopped.is_set():
                for row in iterator:
                    self.put(row)
                num_epochs -= 1
            self.put(RuntimeError("The card's queue ran out of data."))
        except RuntimeError as error:
            self.put(error)

    def put(self, entry):
        while not self.stopped.is_set():
            with contextlib.suppress(queue.Full):
                return self.rows.put(entry, timeout=0.02)

    def get_next(self):
        row = self.rows.get(timeout=30)
        if isinstance(row, Exception):
            raise row
        return row

    def get_mbuf_queue_size(self):
        while self.rows.empty() and self.filler.is_alive():  # Model.build would sleep for 10 seconds on a 0.
            time.sleep(0.01)
        return self.rows.qsize()

    def get_data_info(self):
        return self.dataset.output_types(), self.dataset.output_shapes()

    def release(self):
        self.stopped.set()
        if self.filler:
            self.filler.join()

    def stop_send(self):
        pass

    continue_send = get_send_info = stop_send


@contextlib.contextmanager
def sinking(mode):
    """Gives a list, which gets the first column of each batch that is trained."""
    trained, queues, mode_before = [], [], ms.get_context("mode")

    def new_queue(dataset, *arguments, **options):
        queues.append(CardQueue(dataset))
        return queues[-1]

    def get_next(source):
        row = source.get_next()
        trained.append(row[0].reshape(-1).astype(int).tolist())
        return tuple(map(ms.Tensor, row))

    def with_get_next(network, helper):
        class FromQueue(ms.nn.Cell):
            def __init__(self):
                super().__init__(auto_prefix=False)
                self.network = network

            def compile(self, *inputs):
                pass

            def __call__(self):
                steps = helper.sink_size() if mode == ms.GRAPH_MODE else 1
                return [network(*get_next(helper.iter.dataset.__transfer_dataset__)) for _ in range(steps)][-1]

        return FromQueue()

    context = Named(ms.context, get_context=lambda key: "Ascend" if key == "device_target" else ms.get_context(key))
    replaced = [(module, "context", context) for module in (MODEL, HELPER, DATA_SINK)]
    replaced += [(module, "_exec_datagraph", new_queue) for module in (HELPER, DATA_SINK)]
    replaced += [(MODEL, "connect_network_with_dataset", with_get_next)]
    replaced += [(DATA_SINK, "ops", Named(ms.ops, GetNext=lambda *arguments: lambda: get_next(queues[-1])))]
    with contextlib.ExitStack() as stack:
        for place in replaced:
            stack.enter_context(mock.patch.object(*place))
        stack.callback(lambda: [one.release() for one in queues])
        stack.callback(ms.set_context, mode=mode_before)
        stack.callback(DATA_SINK._set_dataset_mode_config, "normal")
        ms.set_context(mode=mode)
        yield trained
