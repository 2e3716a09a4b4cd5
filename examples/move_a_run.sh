#!/usr/bin/env bash
# Train in PyTorch on 4 processes, kill the job in mid-epoch, and finish it in MindSpore on 2. Then compare its losses
# with those of a run that was never stopped. Usage: move_a_run.sh NEW_FOLDER
set -eu
examples=$(dirname "$0") out=$1 port=${MASTER_PORT:-29500}
in_pytorch() {
    torchrun --nproc-per-node=4 --master-addr=127.0.0.1 --master-port="$port" "$examples/train_torch.py" "$@" \
        --workers 2 --save-every 5
}

in_pytorch "$out/unbroken"
in_pytorch "$out/moved" --kill-at 47 || echo "The job was killed, as planned."
msrun --worker_num=2 --local_worker_num=2 --master_addr=127.0.0.1 --master_port="$port" --join=True \
    --log_dir="$out/log" "$examples/train_mindspore.py" "$out/moved" --merge 2 --workers 1
python "$examples/plot_losses.py" "$out/unbroken" "$out/moved" --out "$out/losses.png"
