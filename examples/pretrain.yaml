# A Llama of 5 million parameters, trained from scratch on 8 million bytes of text.
#
#   lockstep train examples/pretrain.yaml --data-path books/ --world-size 2 --save pretrained
#
# Each key is a flag, and a flag overrides it. `lockstep plan` takes the same file.

# data_path: [books, notes.txt]  # relative paths start at this file's folder
tokenizer: bytes  # or a tokenizer.json, or a model's name in the Hugging Face cache
seq_length: 256
valid_fraction: 0.02

num_layers: 6
hidden_size: 288
num_attention_heads: 6
num_query_groups: 2
ffn_hidden_size: 768

# 16 / 2 is 8 micro-batches, so up to 8 ranks have work. Any number gives the same weights.
global_batch_size: 16
micro_batch_size: 2

train_iters: 2000
lr: 1.5e-3
min_lr: 1.5e-4
lr_warmup_iters: 100
weight_decay: 0.1
clip_grad: 1

# The rest never changes the weights.
zero_stage: 2
eval_interval: 200
save_interval: 200
