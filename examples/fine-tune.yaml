# Fine-tunes a chat model on JSON Lines with "prompt" and "completion", or on plain text.
#
#   hf download HuggingFaceTB/SmolLM2-135M-Instruct --include '*.safetensors' --include '*.json'
#   lockstep train examples/fine-tune.yaml --data-path pairs.jsonl --world-size 2 --save tuned
#
# No chat template is applied, so write the turns out in each record:
#
#   {"prompt": "<|im_start|>user\nName a river.<|im_end|>\n<|im_start|>assistant\n", "completion": "The Nile."}

# The model brings its sizes and its tokenizer.
init_from: HuggingFaceTB/SmolLM2-135M-Instruct
freeze: [model.embed_tokens.*]  # a fifth of this model, which then needs no optimizer state

# data_path: pairs.jsonl  # relative paths start at this file's folder
seq_length: 256
overlong: skip  # leaves out longer records, and says how many
valid_fraction: 0.05

global_batch_size: 8
micro_batch_size: 2

epochs: 2
lr: 5e-5
weight_decay: 0

# The rest never changes the weights. Stage 3 and recomputation fit a larger model.
zero_stage: 2
recompute_activations: false
eval_interval: 50
