# Sutskever, Vinyals and Le (2014), with their sizes and schedule: 384 million weights.
# For their ensemble, run this with five seeds.
# Data: WMT'14 English to French, as two line-aligned files. They used a selection of 12M pairs.
# It has never been run on that data: only shrunk, on a toy task, and for speed on made-up text.
kind: seq2seq
source: data/wmt14/train.en
target: data/wmt14/train.fr
out: runs/sutskever2014

arch: lstm
layers: 4
dim: 1000
reverse_source: true
tokens: words
vocab_size: 160000
target_vocab_size: 80000
# They gave each layer a GPU. One card of today holds it all.
# layer_devices: [cuda:0, cuda:1, cuda:2, cuda:3, cuda:4]

optimizer: sgd
lr: 0.7
schedule: halving # Each half epoch after the fifth.
epochs: 7.5
warmup: 0
batch_sentences: 128
loss_per: example
clip: 5
weight_decay: 0
dropout: 0
label_smoothing: 0
patience: 0
average: 1
checkpoint_minutes: 20
