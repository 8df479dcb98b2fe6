# A Transformer from two line-aligned files. Run it as:
#   raywe run jobs/seq2seq.yaml --set source=train.en --set target=train.de
kind: seq2seq
source: data/train.en
target: data/train.de
out: runs/seq2seq
arch: transformer
max_minutes: 12
