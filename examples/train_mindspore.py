"""Augmented data-parallel training with MindSpore, checkpoints, resume and exact evaluation. Start it with msrun."""

import digits
import job
import mindspore as ms
import numpy as np
from mindspore import communication, nn

import xsampler as xs
import xsampler_mindspore as xm

COLUMNS = ["image", "label"]


class Sum(nn.Cell):
    def __init__(self):
        super().__init__()
        self.all_reduce = ms.ops.AllReduce()

    def construct(self, table):
        return self.all_reduce(table)


def train(network, sampler, source, args):
    optimiser = nn.Momentum(network.trainable_params(), job.LEARNING_RATE, job.MOMENTUM)
    weights, trace = [*network.trainable_params(), *optimiser.moments], xs.Trace(args.out / "trace")
    saved = job.load(args.out)
    if saved:
        for parameter, values in zip(weights, saved[0] + saved[1]):
            parameter.set_data(ms.Tensor(values))
        sampler.restore(saved[2])
    sampler.check_ranks()

    def arrays():
        return [parameter.asnumpy() for parameter in weights]

    with_loss = nn.WithLossCell(network, nn.SoftmaxCrossEntropyWithLogits(reduction="mean"))
    train_step, add_up = nn.TrainOneStepCell(with_loss, optimiser).set_train(), Sum()
    dataset = xm.batched_dataset(source, COLUMNS, sampler, num_parallel_workers=args.workers)
    for step, (images, labels) in sampler.run(dataset, epochs=args.epochs):
        trace.record(step, images)
        loss = train_step(*map(ms.Tensor, job.mixup(step, images.asnumpy(), labels.asnumpy())))
        total = add_up(ms.Tensor(loss.asnumpy().reshape(1))).asnumpy().item()
        job.after_step(args, sampler, step, total / step.world_size, arrays)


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

    source = xs.Augmented(digits.samples(*train_set), job.crop_and_flip)
    train(network, xm.BatchSampler(train_plan, merge=args.merge), source, args)
    predictions = predict(network, xm.BatchSampler(test_plan, tail="pad_full"), digits.samples(*test_set))
    if communication.get_rank() == 0:
        job.report(test_plan, predictions, test_set[1])
