# English to German on Multi30k, for one GPU. On a CPU, the defaults do better in a given time.
# Data: the raw files of task 1 in github.com/multi30k/dataset.
# It has been run on one H100: docs/gpu.md has the figures.
kind: seq2seq
source: data/multi30k/train.en.gz
target: data/multi30k/train.de.gz
valid_source: data/multi30k/val.en.gz
valid_target: data/multi30k/val.de.gz
out: runs/multi30k

dim: 256
layers: 4
feed_forward: 1024
epochs: 60
batch_tokens: 4096
lr: 0.002
weight_decay: 0.1
dropout_epochs: 10
consistency: 1.5
