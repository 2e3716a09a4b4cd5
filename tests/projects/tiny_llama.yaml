# A job that runs on a CPU. The tests add its data_loader.
seed: 0
output_dir: ./output
load_checkpoint: ''
resume_training: False
use_parallel: False
run_mode: train
trainer: {type: CausalLanguageModelingTrainer, model_name: llama2}
runner_config: {epochs: 2, batch_size: 2, sink_mode: False}
optimizer: {type: AdamW, betas: [0.9, 0.95], eps: 1.e-8}
lr_schedule: {type: ConstantWarmUpLR, learning_rate: 1.e-2, warmup_ratio: 0, total_steps: -1}
train_dataset: &train_dataset
  input_columns: [input_ids, labels, loss_mask, position_ids]
  construct_args_key: [input_ids, labels, loss_mask, position_ids]
  num_parallel_workers: 1
  drop_remainder: True
train_dataset_task: {type: CausalLanguageModelDataset, dataset_config: *train_dataset}
context: {mode: 0, device_target: CPU}
parallel_config: {data_parallel: 1, model_parallel: 1, pipeline_stage: 1}
parallel: {parallel_mode: 0, full_batch: False}
model:
  arch: {type: LlamaForCausalLM}
  model_config:
    type: LlamaConfig
    batch_size: 2
    seq_length: 16
    vocab_size: 64
    hidden_size: 16
    num_layers: 1
    num_heads: 2
    input_sliced_sig: True
    compute_dtype: float32
    param_init_type: float32
    rotary_dtype: float32
    embedding_init_type: float32
    use_flash_attention: False
    use_rope_slice: True
    fused_rms_norm: False
callbacks:
  - {type: MFLossMonitor}
  - {type: CheckpointMonitor, prefix: tiny, save_checkpoint_steps: 3, keep_checkpoint_max: 99, integrated_save: False}
runner_wrapper: {type: MFTrainOneStepCell, scale_sense: 1.0, use_clip_grad: False}
