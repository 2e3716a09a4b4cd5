"""Balanced data-parallel training with MindSpore, checkpoints, resume and exact evaluation. Start it with msrun."""

import digits
import job
import mindspore as ms
import numpy as np
from mindspore import communication, nn

import xsampler as xs
import xsampler_mindspore as xm

COLUMNS = ["image", "label"]


class Recorder(ms.train.Callback):
    def __init__(self, position, out):
        self.position, self.out, self.trace = position, out, xs.Trace(out / "trace")

    def on_train_step_end(self, run_context):
        run, step = run_context.original_args(), self.position.step
        self.trace.record(step, run.train_dataset_element[1])
        if step.rank == 0:
            job.log_loss(self.out, step, float(run.net_outputs.asnumpy()))


class Sum(nn.Cell):
    def __init__(self):
        super().__init__()
        self.all_reduce = ms.ops.AllReduce()

    def construct(self, table):
        return self.all_reduce(table)


def train(network, sampler, source, args):
    optimiser = nn.Momentum(network.trainable_params(), job.LEARNING_RATE, job.MOMENTUM)
    path = args.out / "last.ckpt"
    if path.exists():
        saved = ms.load_checkpoint(str(path))
        ms.load_param_into_net(network, saved)
        ms.load_param_into_net(optimiser, saved)
        sampler.restore(saved)
    sampler.check_ranks()

    dataset = xm.batched_dataset(
        source, COLUMNS, sampler, transform=lambda image, label: (image, label.astype(np.int32))
    )
    position = xm.SamplerCallback(sampler, path=path, every=args.save_every)
    if position.initial_epoch() < args.epochs:
        model = ms.train.Model(network, nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"), optimiser)
        callbacks = [position, Recorder(position, args.out)]
        model.train(args.epochs, dataset, callbacks, dataset_sink_mode=False, initial_epoch=position.initial_epoch())


def predict(network, sampler, source):
    """Every shard's predictions. They are gathered by a float32 sum, the one collective that a CPU has too."""
    network.set_train(False)
    own = np.concatenate(
        [network(images).asnumpy().argmax(1) for images, _ in xm.batched_dataset(source, COLUMNS, sampler)]
    )
    table = np.zeros((sampler.num_shards, len(own)), dtype=np.float32)
    table[sampler.shard_id] = own
    return Sum()(ms.Tensor(table)).asnumpy()


if __name__ == "__main__":
    args = job.options(__doc__, devices=["CPU", "Ascend"])
    ms.set_context(mode=ms.GRAPH_MODE, device_target=args.device)
    communication.init()
    ms.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True)

    network = nn.SequentialCell(nn.Dense(64, 32), nn.Tanh(), nn.Dense(32, 10))
    for parameter, weights in zip(network.trainable_params(), digits.initial_weights()):
        parameter.set_data(ms.Tensor(weights))
    train_set, test_set = digits.splits()
    train_plan, test_plan = job.plans(train_set[1], test_set[1], args.seed)

    train(network, xm.BatchSampler(train_plan, merge=args.merge), digits.samples(*train_set), args)
    predictions = predict(network, xm.BatchSampler(test_plan, tail="pad_full"), digits.samples(*test_set))
    if communication.get_rank() == 0:
        job.report(test_plan, predictions, test_set[1])
