"""Pretrain a tiny language model on a blend of token files, with a ramp. Start it with msrun."""

import mindspore as ms
import pretraining as job
from mindspore import communication, nn, ops

import xsampler_mindspore as xm


class Sum(nn.Cell):
    def __init__(self):
        super().__init__()
        self.all_reduce = ops.AllReduce()

    def construct(self, values):
        return self.all_reduce(values)


def loss_of(words, places, head, tokens, positions, targets, weight):
    hidden = ops.tanh(ops.gather(words, tokens, 0) + ops.gather(places, positions, 0))
    logits = ops.matmul(hidden.reshape(-1, job.WIDTH), head)
    return ops.cross_entropy(logits, targets.reshape(-1).astype(ms.int32), reduction="sum") * weight


if __name__ == "__main__":
    args = job.options(__doc__)
    ms.set_context(mode=ms.GRAPH_MODE, device_target="CPU")
    communication.init()
    plan, dataset = job.blend(args.files)
    sampler = xm.BatchSampler(plan, batches_per_update=job.RAMP)
    weights = job.start(args.out, sampler)
    sampler.check_ranks()

    with_gradients, add_up, sums = ms.value_and_grad(loss_of, (0, 1, 2)), Sum(), [0.0] * 4
    batches = xm.batched_dataset(dataset, ["tokens", "positions", "targets"], sampler, collate_fn=job.collate)
    for step, batch in sampler.run(batches, updates=args.updates):
        job.before_step(args, step)
        loss, gradients = with_gradients(*map(ms.Tensor, weights), *batch, ms.Tensor(job.weight_of(step), ms.float32))
        sums = [old + new.asnumpy() for old, new in zip(sums, (loss.reshape(1), *gradients))]
        if step.ends_update:
            total, *gradients = (add_up(ms.Tensor(own)).asnumpy() for own in sums)
            weights = [weight - job.LEARNING_RATE * gradient for weight, gradient in zip(weights, gradients)]
            job.after_update(args, step, total.item(), weights)
            sums = [0.0] * 4
